"""The last step of every estimator's function."""

from typing import Any

from musvmstat.expressions.scope import Scope
from musvmstat.results.fit import Fit
from musvmstat.training.options import Options
from musvmstat.training.studies import new_study

update = None  # pickles of release 1.0.0 name this where a fit now has its source, or None


def fit(options: Options, data: Any) -> Fit:
    return Fit(*new_study(options, data, Scope.of_caller()))
