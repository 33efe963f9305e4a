"""The ordinary SVMs that Sun compares with (S.4.4 and S.4.5)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from musvmstat.api import fitting, machines
from musvmstat.core import validation as check
from musvmstat.core.errors import InputError
from musvmstat.core.targets import Decision, Target
from musvmstat.core.validation import Grid
from musvmstat.inputs.schema import Schema
from musvmstat.learners.protocol import Learner
from musvmstat.learners.splits import Splitter
from musvmstat.learners.tuned import Tuned
from musvmstat.results.fit import Fit
from musvmstat.utility import PayoffFunction, Utility


def svm(
    formula: str,
    data: Any,
    utility: Utility | PayoffFunction | None = None,
    *,
    penalty: str = "l2",
    costs: str | None = None,
    kernel: str | Callable[..., Any] = "linear",
    mu: Grid | str = None,
    tau: Grid = None,
    degree: Grid = None,
    standardize: bool = True,
    intercept: str | None = None,
    cv: Any = 10,
    cluster: Any = None,
    time: str | None = None,
    horizon: int = 1,
    select: str | None = None,
    weights: Any = None,
    positive: Any = None,
    solver: str = "auto",
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool | None = None,
) -> Fit:
    """Fit an ordinary SVM, and judge it by `utility`. By default it is tuned on Sun's grid of mu.

    `penalty` is "l2" or "l1". With `costs=None` every mistake costs the same, and the most
    accurate candidate is chosen. With "class" a mistake costs its outcome's average loss, and the
    candidate that earns the most is chosen. The other arguments are those of `musvm`.

    >>> sparse = svm("repaid ~ duration + age + checking", loans, profit, penalty="l1", mu=10)
    >>> float(sparse.params["age"])
    0.0
    """
    return fitting.fit("svm", locals())


def _recipe(given: fitting.Arguments, schema: Schema, splitter: Splitter) -> tuple[Target, Learner]:
    by_class = check.one_of("costs", given["costs"], (None, "class")) is not None
    machine = machines.machine(given, schema, Decision("class" if by_class else "equal"))
    machine = replace(machine, mu=machine.mu or "paper")
    if check.one_of("penalty", given["penalty"], ("l2", "l1")) == "l1":
        if machine.kernel != "series" or machine.solver != "auto":
            raise InputError('penalty="l1" needs kernel="linear" or "poly", and solver="auto".')
        machine = replace(machine, solver="l1")
    select = machines.selection(given["select"])
    return Decision(), Tuned(machine, Decision(), splitter, select, by_accuracy=not by_class)


fitting.register(svm, _recipe)
