"""The logit and the probit, cut at c(x)."""

from typing import Any

from musvmstat.api import fitting, machines
from musvmstat.core import validation as check
from musvmstat.core.rules import Link
from musvmstat.core.targets import Decision, Target
from musvmstat.core.validation import Grid
from musvmstat.estimators.likelihood import Likelihood
from musvmstat.inputs.schema import Schema
from musvmstat.learners.protocol import Learner
from musvmstat.learners.splits import Splitter
from musvmstat.learners.tuned import Tuned
from musvmstat.results.fit import Fit
from musvmstat.utility import PayoffFunction, Utility

_LINKS: tuple[Link, ...] = ("logit", "probit")


def logit(
    formula: str,
    data: Any,
    utility: Utility | PayoffFunction | None = None,
    *,
    link: str = "logit",
    degree: Grid = None,
    cv: Any = 10,
    cluster: Any = None,
    time: str | None = None,
    horizon: int = 1,
    select: str | None = None,
    weights: Any = None,
    positive: Any = None,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool | None = None,
) -> Fit:
    """Fit a logit by maximum likelihood, and take action +1 where its probability exceeds c(x).

    `link="probit"` fits a probit. `degree` expands the terms into all monomials up to that order,
    and a sequence of orders is cross-validated. `params` are the usual coefficients; the score is
    the index minus the index that would give c(x). The other arguments are those of `musvm`.

    >>> round(float(logit("repaid ~ duration", loans, profit).params["duration"]), 4)
    -0.0375
    """
    return fitting.fit("logit", locals())


def _recipe(given: fitting.Arguments, schema: Schema, splitter: Splitter) -> tuple[Target, Learner]:
    degree = (1,) if given["degree"] is None else check.degrees(given["degree"])
    model = Likelihood(schema.has_intercept, check.one_of("link", given["link"], _LINKS), degree)
    select = machines.selection(given["select"])
    return Decision(), Tuned(model, Decision(), splitter, select)


fitting.register(logit, _recipe)
