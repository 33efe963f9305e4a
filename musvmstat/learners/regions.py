"""How a localized fit divides the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.blend import Scheme
from musvmstat.core.errors import InputError
from musvmstat.core.functions import UserFunction
from musvmstat.core.limits import MAX_OVERLAP, MAX_REGIONS
from musvmstat.core.records import record


@record("recipe.regions", "method", "by", "overlap", "blend", "share", count="n")
@dataclass(frozen=True, init=False, repr=False)
class Regions:
    """The regions of a localized fit: each gets its own rule, and their scores are blended.

    Parameters
    ----------
    n : int, optional
        The number of regions. None makes as many as give each about 500 rows. Covariates with few
        distinct values may yield fewer than `n`.
    method : {"voronoi", "tree"}
        "voronoi" for the cells around centres, or "tree" for boxes.
    by : str, optional
        A column whose levels are the regions, in place of `n`, `method` and `overlap`.
    overlap : float, optional
        The share by which each region grows into its neighbours: at 0.5 it has about half as many
        rows again, and at 0 regions are disjoint. None is 0.5, and 0 with `by`.
    blend : {"smooth", "equal"}, sequence of float or callable
        The weights where regions overlap. "smooth" fades a region out towards its edge; "equal" is
        the plain average; a sequence gives each region a positive weight; a function
        `blend(X, closeness)` returns a weight for each row and region. Weights outside a region
        are ignored, and the rest are scaled to sum to one.
    share : float, optional
        The part of the sample that draws the regions and fixes the scaling, and is not fitted to.
        At 0 all rows do both. None is about 5%, and 0 with `by` or a single region.

    Examples
    --------
    >>> Regions(8, method="tree", overlap=0.25)
    Regions(n=8, method='tree', overlap=0.25)
    >>> Regions(by="state")
    Regions(by='state')
    """

    n: int | None = None
    method: Literal["voronoi", "tree"] = "voronoi"
    by: str | None = None
    overlap: float | None = None
    blend: Scheme = "smooth"
    share: float | None = None

    def __init__(
        self,
        n: int | None = None,
        *,
        method: Literal["voronoi", "tree"] = "voronoi",
        by: str | None = None,
        overlap: float | None = None,
        blend: Scheme | Sequence[float] | Callable[[Array, Array], Any] = "smooth",
        share: float | None = None,
    ) -> None:
        if n is not None and not (_is(n, Integral) and 1 <= n <= MAX_REGIONS):
            raise InputError(
                f"The number of regions must be a whole number from 1 to {MAX_REGIONS:,}; "
                f"got {n!r}."
            )
        if not isinstance(method, str) or method not in ("voronoi", "tree"):
            raise InputError(f'The regions\' method must be "voronoi" or "tree"; got {method!r}.')
        if overlap is not None and not (_is(overlap, Real) and 0 <= overlap <= MAX_OVERLAP):
            raise InputError(
                f"overlap must be a number from 0 to {MAX_OVERLAP}, the share by which each "
                f"region grows; got {overlap!r}."
            )
        if share is not None and not (_is(share, Real) and 0 <= share < 1):
            raise InputError(
                "share must be at least 0 and below 1, the part of the sample that draws the "
                f"regions; got {share!r}."
            )
        if by is not None and not isinstance(by, str):
            raise InputError(f"by must be the name of a column; got {type(by).__name__}.")
        if by is not None and (n is not None or overlap or method != "voronoi"):
            raise InputError(
                f"With by={by!r} the levels are the regions, so leave out n, method and overlap."
            )
        values = (
            None if n is None else int(n),
            method,
            by,
            None if overlap is None else float(overlap),
            _scheme(blend),
            None if share is None else float(share),
        )
        for field, value in zip(fields(self), values, strict=True):
            object.__setattr__(self, field.name, value)

    def __repr__(self) -> str:
        given = (
            f"{field.name}={value.name if isinstance(value, UserFunction) else repr(value)}"
            for field in fields(self)
            if (value := getattr(self, field.name)) != field.default
        )
        return f"Regions({', '.join(given)})"


def as_regions(value: object) -> Regions:
    """What the argument `regions` asks for."""
    if isinstance(value, Regions):
        return value
    if isinstance(value, str) and value == "auto":
        return Regions()
    if isinstance(value, int | np.integer):
        return Regions(value)  # type: ignore[arg-type]
    hint = ""
    if isinstance(value, str):
        hint = f" For the levels of a column, write Regions(by={value!r})."
    raise InputError(
        f'regions must be a whole number, "auto" or Regions(...); got {value!r}.{hint}'
    )


def _is(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _scheme(blend: Any) -> Scheme:
    if isinstance(blend, UserFunction) or (isinstance(blend, str) and blend in ("smooth", "equal")):
        return blend  # type: ignore[return-value]
    if callable(blend):
        name = getattr(blend, "__name__", "")
        return UserFunction(name if name.isidentifier() else "blend", blend)
    theta = tuple(blend) if np.iterable(blend) and not isinstance(blend, dict | set) else ()
    if not theta or not all(_is(weight, Real) and 0 < weight < np.inf for weight in theta):
        raise InputError(
            'blend must be "smooth", "equal", a positive weight for each region, or a function '
            f"blend(X, closeness); got {blend!r}."
        )
    return tuple(map(float, theta))
