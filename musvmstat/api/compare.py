"""Comparing fits out of sample."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from musvmstat.results.fit import Fit, studies

if TYPE_CHECKING:
    from musvmstat.results.comparison_result import Comparison


def compare(
    fits: Mapping[str, Fit],
    newdata: Any = None,
    baseline: str | None = None,
    *,
    level: float = 0.95,
    start: Any = None,
    step: int | None = None,
    window: int | None = None,
) -> "Comparison":
    """Score named fits, and both constant actions, on the same rows that none was fitted to.

    The rows are those of `newdata`. Without it, every fit is relearnt by forward validation on
    the rows that all have in common; `start`, `step` and `window` are those of `Fit.validate`.
    Differences are paired, and are from `baseline`: any row's name, by default the first fit's.
    The fits must have the same outcome coding and the same utility.

    >>> rival = logit("repaid ~ log(amount) + duration + checking", loans, profit)
    >>> table = compare({"MU-SVM": fit, "logit": rival}, baseline="logit").table
    >>> table.index[:2].tolist(), float(table.loc["logit", "difference"])
    (['MU-SVM', 'logit'], 0.0)
    """
    from musvmstat.inference.caveats import announce
    from musvmstat.inference.comparison import compare_studies
    from musvmstat.results.comparison_result import Comparison

    compared = compare_studies(studies(fits), newdata, baseline, level, start, step, window)
    announce(compared.table, compared.caveats)
    return Comparison(compared)
