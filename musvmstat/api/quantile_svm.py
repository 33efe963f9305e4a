"""Dumpert's regression case."""

from collections.abc import Callable
from typing import Any

from musvmstat.api import fitting, machines
from musvmstat.core import validation as check
from musvmstat.core.targets import Quantile, Target
from musvmstat.core.validation import Grid
from musvmstat.inputs.schema import Schema
from musvmstat.learners.protocol import Learner
from musvmstat.learners.splits import Splitter
from musvmstat.results.fit import Fit


def quantile_svm(
    formula: str,
    data: Any,
    quantile: float = 0.5,
    *,
    kernel: str | Callable[..., Any] = "linear",
    mu: Grid | str = None,
    tau: Grid = None,
    degree: Grid = None,
    standardize: bool = True,
    intercept: str | None = None,
    regions: Any = None,
    cv: Any = 10,
    cluster: Any = None,
    time: str | None = None,
    horizon: int = 1,
    select: str | None = None,
    weights: Any = None,
    solver: str = "auto",
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool | None = None,
) -> Fit:
    """Fit a conditional quantile of a numeric outcome, by an SVM with the pinball loss.

    `predict` gives the quantile. The other arguments are those of `musvm`; `tau` is the RBF
    kernel's parameter, not the quantile.

    >>> upper = quantile_svm("amount ~ duration", loans, 0.9)
    >>> round(float((loans["amount"] <= upper.predict()).mean()), 1)
    0.9
    """
    return fitting.fit("quantile_svm", locals())


def _recipe(given: fitting.Arguments, schema: Schema, splitter: Splitter) -> tuple[Target, Learner]:
    target = Quantile(check.share("quantile", given["quantile"]))
    machine = machines.machine(given, schema, target)
    return target, machines.learner(given, schema, machine, target, splitter)


fitting.register(quantile_svm, _recipe)
