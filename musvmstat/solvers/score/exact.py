"""The maximum score with a proof: a mixed-integer program, and a special case that needs none."""

import ctypes
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers.score.sphere import Sphere

# A row on the boundary would count as right for either outcome, so each must clear it by this
# much. It has to exceed the solver's integrality tolerance, 1e-6, times the largest score.
MARGIN = 2e-5

_STDOUT = 1
_REDIRECTING = threading.Lock()


def branch_and_bound(sphere: Sphere, start: Array, time_limit: float) -> tuple[Array, float]:
    """The better of `start` and the program's theta, and an upper bound on the objective.

    After Florios and Skouras (2008): with theta in [-1, 1]^d, minimise sum_i |w_i| wrong_i subject
    to sign(w_i) Z_i'theta + M_i wrong_i >= MARGIN, where wrong_i is 0 or 1.
    """
    from scipy import sparse
    from scipy.optimize import Bounds, LinearConstraint, milp

    Z, w = sphere.Z, sphere.w
    (n, d), perfect, scale = Z.shape, w[w > 0].sum(), np.abs(w).mean()
    big_m = sparse.diags_array(np.abs(Z).sum(axis=1) + MARGIN)
    rows = sparse.hstack([sparse.csr_array(np.sign(w)[:, None] * Z), big_m])
    constraints = [LinearConstraint(rows, lb=MARGIN)]
    if sphere.wall is not None:
        constraints.append(LinearConstraint(np.append(sphere.wall, np.zeros(n)), lb=MARGIN))
    with _without_debug_lines():
        result = milp(
            np.append(np.zeros(d), np.abs(w) / scale),
            constraints=constraints,
            integrality=np.append(np.zeros(d), np.ones(n)),
            bounds=Bounds(np.append(-np.ones(d), np.zeros(n)), 1),
            options={"time_limit": time_limit, "mip_rel_gap": 0},
        )
    if result.x is None:
        return start, perfect
    theta = max(start, result.x[:d], key=lambda point: float(sphere.value(point)))
    return theta, perfect - scale * max(result.mip_dual_bound, 0)


@contextmanager
def _without_debug_lines() -> Iterator[None]:
    """HiGHS prints some with C's printf whatever its options. Other output is passed on after."""
    try:
        os.fstat(_STDOUT)
    except OSError:  # the process has no standard output
        yield
        return
    c_library = ctypes.CDLL("ucrtbase" if os.name == "nt" else None)
    with _REDIRECTING, tempfile.TemporaryFile() as held, open(os.dup(_STDOUT), "wb") as real:
        os.dup2(held.fileno(), _STDOUT)
        try:
            yield
        finally:
            c_library.fflush(None)
            os.dup2(real.fileno(), _STDOUT)
            held.seek(0)
            real.writelines(line for line in held if not line.startswith(b"HighsMipSolver"))


def best_sign_changes(x: Array, w: Array, degree: int) -> tuple[Array, float]:
    """The roots, and the sign right of them all, of the best polynomial in one covariate.

    Such a polynomial gives any labelling of the sorted x with at most `degree` changes of sign, so
    dynamic programming is exact. Of equally good labellings it takes the one with fewest changes.
    """
    points, position = np.unique(x, return_inverse=True)
    total = np.cumsum(np.bincount(position, w))
    midpoints = (points[:-1] + points[1:]) / 2
    # agreement[k][s, j]: the best sum of w * sign up to point j, with k changes, ending on the
    # sign +1 (s = 0) or -1 (s = 1).
    agreement = [np.stack([total, -total])]
    for _ in range(min(degree, len(midpoints))):
        switched = np.maximum.accumulate(agreement[-1][::-1] - agreement[0], axis=1)
        agreement.append(agreement[0] + np.insert(switched[:, :-1], 0, -np.inf, axis=1))
    ends = np.array([table[:, -1] for table in agreement])
    changes, last = np.argwhere(ends >= ends.max() - 1e-12 * np.abs(w).sum())[0]
    cuts, end, side = [], len(points) - 1, last
    for k in range(changes, 0, -1):
        end = int(np.argmax(agreement[k - 1][1 - side, :end] - agreement[0][side, :end]))
        cuts.append(end)
        side = 1 - side
    return midpoints[cuts], 1.0 - 2 * last
