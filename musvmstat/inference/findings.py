"""All that a verdict in words rests on: intervals that the seed hardly moves, and the bounds."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from musvmstat.inference.assessment import Assessment, read_psi_max
from musvmstat.inference.groups import read_groups
from musvmstat.inference.guarantees import Guarantee, guarantee, obstacle
from musvmstat.inference.holdout import assess_holdout
from musvmstat.inference.seed_effect import MOST_REPEATS
from musvmstat.inference.validate import Validation
from musvmstat.training.study import Study

# Past its `quick_rows`, each ordering of a fit's rows has one step, which trains on half of them.
_SINGLE_STEP_START, _MOST_SINGLE_STEPS = 0.5, 8


@dataclass(frozen=True, eq=False)
class Findings:
    """A rule's out-of-sample results.

    Attributes
    ----------
    assessment : Assessment
        The intervals, with `verdict`, `method`, `caveats` and `repeats`. Its `ledger.rows()` has
        each scored row's result, and with `time` its `ledger.by_date()` each period's.
    guarantee : Guarantee or None
        The martingale bounds on the loss and the gain, each at one minus the intervals' level.
    no_guarantee : str
        Where there are no such bounds, a clause that says why.
    groups : Assessment or None
        The same intervals for each level of `by`.
    """

    assessment: Assessment
    guarantee: Guarantee | None
    no_guarantee: str
    groups: Assessment | None


def findings(
    study: Study,
    newdata: Any = None,
    *,
    level: float = 0.95,
    psi_max: Any = None,
    utility: Any = None,
    weights: Any = None,
    by: Any = None,
    start: Any = None,
    data: pd.DataFrame | None = None,
) -> Findings:
    """Score a fit on `newdata`, or else by forward validation with enough orderings.

    Orderings are added until the seed moves the estimates by under 0.35 standard errors, or up to
    a limit; a caveat gives the figure reached. No step is ever fitted twice for one study.

    Parameters
    ----------
    study : Study
        The fit.
    newdata, level, psi_max, utility, weights, by, start
        As in `Fit.evaluate` and `Fit.validate`.
        Without `psi_max` the bounds use the sample's largest loss.
    data : DataFrame, optional
        The frame that was fitted, for columns of `utility` and `weights` that the fit lacks.

    Raises
    ------
    InputError
        For a bad argument, or a sample too small to validate.
    """
    groups = None
    if newdata is not None:
        found = assess_holdout(study, newdata, level, psi_max, weights, utility=utility)
        if by is not None:
            groups = assess_holdout(study, newdata, level, psi_max, weights, utility=utility, by=by)
    else:
        read_groups(study, study.rows, data, by)  # a bad one is refused before the long work
        sizes = affordable_steps(study, start)
        validation = Validation(study, **sizes, utility=utility, weights=weights, data=data)
        found = validation.settle(level, psi_max, affordable_repeats(study))
        if by is not None:
            groups = validation.assess(level, found.repeats, psi_max, by)
    bounds = guarantee(found.ledger, round(1 - level, 12), read_psi_max(study, psi_max))
    return Findings(found, bounds, obstacle(found.ledger), groups)


def affordable_steps(study: Study, start: Any = None) -> dict[str, Any]:
    """The `start` and `step` of forward validation for a report: the defaults, or a single step."""
    if _is_quick(study):
        return {"start": start}
    return {"start": _SINGLE_STEP_START if start is None else start, "step": len(study.rows)}


def affordable_repeats(study: Study) -> int:
    """The most orderings that a report spends."""
    return MOST_REPEATS if _is_quick(study) else _MOST_SINGLE_STEPS


def _is_quick(study: Study) -> bool:
    return len(study.rows) <= study.description.quick_rows
