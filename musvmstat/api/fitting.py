"""The last step of every estimator's function."""

from typing import Any

from musvmstat.expressions.scope import Scope
from musvmstat.results.fit import Fit
from musvmstat.training.options import Options
from musvmstat.training.studies import new_study


def fit(options: Options, data: Any) -> Fit:
    return Fit(*new_study(options, data, Scope.of_caller()))
