"""quadprog on some rows of a linear problem, with the other rows' multipliers held fixed.

quadprog needs a definite matrix, which neither the dual nor the primal has. So it gets the primal
with a proximal term on the slacks and on the coefficients without a ridge. That term vanishes at
the optimum, and repeating the step from its own result converges to it.
"""

import numpy as np
import quadprog

from musvmstat.core.arrays import Array
from musvmstat.solvers.program import Program


def proximal_step(
    program: Program, rows: Array, k: Array, a: Array, stiffness: float
) -> tuple[Array, Array] | None:
    """One proximal step by quadprog for a single mu: new k and a, or None if quadprog gives up."""
    X, lo, hi = program.Xt[:, rows].T, program.lo[0, rows], program.hi[0, rows]
    r, ridge = program.r[rows], program.ridge[0]
    first, group = equal_rows(np.column_stack([X, r]))
    w = np.bincount(group, hi - lo)
    X, e = X[first], r[first] - X[first] @ k
    m, p = X.shape
    a = a.copy()
    a[rows] = lo

    # The unknowns are the changes in k and in the slacks max(e, 0), scaled to unit curvature.
    widths = program.hi[0] - program.lo[0]
    size = np.einsum("ji,ji,i->j", program.Xt, program.Xt, widths)
    curvature = np.concatenate(
        [ridge + stiffness * size * np.where(ridge > 0, 1e-6, 1), stiffness * w]
    )
    unit = 1 / np.sqrt(curvature)
    descent = np.concatenate([program.Xt @ a - ridge * k, -w]) * unit
    C = np.block([[X, np.eye(m)], [np.zeros((m, p)), np.eye(m)]]) * unit
    floor = np.concatenate([np.minimum(e, 0), -np.maximum(e, 0)])
    length = np.linalg.norm(C, axis=1)
    # quadprog's tolerances are absolute, and must stay above its rounding or it can cycle.
    zoom = 1e-2 / np.abs(descent).max()
    try:
        result = quadprog.solve_qp(
            np.eye(p + m), zoom * descent, (C / length[:, None]).T, zoom * floor / length, 0, True
        )
    except ValueError:
        return None
    change, lagrange = result[0] / zoom, result[4] / (zoom * length)
    a[rows] = lo + (hi - lo) * (lagrange[:m] / w)[group]
    return k + change[:p] * unit[:p], a


def equal_rows(A: Array) -> tuple[Array, Array]:
    """The first of each set of equal rows, and the set that each row belongs to."""
    A = np.ascontiguousarray(A + 0.0)  # adding 0 turns -0 into 0
    keys = A.view(np.dtype((np.void, A.itemsize * A.shape[1]))).ravel()
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return first, group
