"""Elliott and Lieli's maximum-utility estimator, with Su's choice of the order."""

import numbers
from typing import Any

import numpy as np

from musvmstat.api import fitting
from musvmstat.core import validation as check
from musvmstat.core.errors import InputError
from musvmstat.core.targets import Decision, Target
from musvmstat.core.validation import Grid
from musvmstat.estimators.max_utility import MaxUtility
from musvmstat.inputs.schema import Schema
from musvmstat.learners.discrepancy import Discrepancy
from musvmstat.learners.protocol import Learner
from musvmstat.learners.splits import Splitter
from musvmstat.results.fit import Fit
from musvmstat.utility import PayoffFunction, Utility


def max_utility(
    formula: str,
    data: Any,
    utility: Utility | PayoffFunction | None = None,
    *,
    degree: Grid = None,
    include_cutoff: bool = True,
    exact: bool = False,
    time_limit: float = 60,
    draws: int = 10,
    cv: Any = 10,
    cluster: Any = None,
    time: str | None = None,
    horizon: int = 1,
    weights: Any = None,
    positive: Any = None,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool | None = None,
) -> Fit:
    """Find the rule m(x) > c(x) that earns the most in the sample: Elliott and Lieli's estimator.

    m is linear in the formula's terms, or a polynomial of order `degree`. Of a sequence of orders,
    the one is chosen whose utility most exceeds Su's penalty, simulated from `draws` sets of
    random signs; `cv.table` shows both. With `include_cutoff=False` the rule is m(x) > 0.

    The optimum is sought by a search that depends on `seed`. `exact=True` follows it with branch
    and bound, for at most `time_limit` seconds an order, and `duality_gap` is what remains
    unproven. The other arguments are those of `musvm`; `cv` serves only the summary's comparison.

    >>> best = max_utility("repaid ~ duration", loans, degree=[1, 2, 3])
    >>> list(best.cv.table.columns), best.degree, best.duality_gap
    (['degree', 'in_sample_utility', 'penalty', 'penalized_utility'], 1, 0.0)
    """
    return fitting.fit("max_utility", locals())


def _recipe(given: fitting.Arguments, schema: Schema, splitter: Splitter) -> tuple[Target, Learner]:
    seconds = given["time_limit"]
    if isinstance(seconds, bool) or not (
        isinstance(seconds, numbers.Real) and 0 < float(seconds) < np.inf
    ):
        raise InputError(f"time_limit must be a positive number of seconds; got {seconds!r:.60}.")
    estimator = MaxUtility(
        schema.has_intercept,
        (1,) if given["degree"] is None else check.degrees(given["degree"]),
        check.flag("include_cutoff", given["include_cutoff"]),
        int(given["seed"]),
        float(seconds) if check.flag("exact", given["exact"]) else None,
    )
    draws = check.whole_number("draws", given["draws"], 1)
    return Decision(), Discrepancy(estimator, splitter, draws)


fitting.register(max_utility, _recipe)
