"""Mean utility as a scikit-learn score."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import (
    check_consistent_length,
)

from musvmstat.core.arrays import Array
from musvmstat.core.ladder import by_outcome, climb
from musvmstat.sklearn.labels import (
    checked_outcome,
    named_frame,
    positions,
    positive_class,
    require_complete,
    two_classes,
)
from musvmstat.utility import PayoffFunction, Utility, as_utility, payoff_table


def utility_scorer(utility: Utility | PayoffFunction, *, positive: Any = None) -> "UtilityScorer":
    """Make a scorer that judges any classifier by what its predictions earn.

    Parameters
    ----------
    utility : Utility or callable
        The payoffs, which read the columns of `X`.
    positive : object, optional
        The class that the payoffs call positive. None is the second of the classifier's `classes_`.

    Returns
    -------
    callable
        `scorer(estimator, X, y, sample_weight=None)` gives the mean utility of a row. Pass it as
        `scoring=`. A prediction is a class, which stands for the action that suits it, or the name
        of an action.

    Examples
    --------
    >>> from musvmstat.sklearn import MUSVMClassifier
    >>> from sklearn.model_selection import cross_val_score
    >>> X, y = loans.drop(columns="repaid"), loans["repaid"]
    >>> model = MUSVMClassifier(profit, "duration + checking", mu=0.01)
    >>> bool(cross_val_score(model, X, y, scoring=utility_scorer(profit), cv=3).mean() > 0)
    True
    """
    return UtilityScorer(as_utility(utility), positive)


@dataclass(frozen=True)
class UtilityScorer:
    utility: Utility
    positive: Any = None

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        predictions, outcome = np.asarray(estimator.predict(X)), checked_outcome(y)
        check_consistent_length(predictions, outcome, sample_weight)
        classes = two_classes(getattr(estimator, "classes_", outcome))
        positive = positive_class(classes, self.positive)
        classes = classes if positive == classes[1] else classes[::-1]
        frame = named_frame(X, None)
        payoffs = payoff_table(self.utility, frame)
        require_complete(frame, np.isfinite(payoffs.sum(axis=1)), "")
        happened = positions(outcome, classes, "The outcome")
        chosen = self._chosen(predictions, classes, payoffs)
        earned = np.array(by_outcome(payoffs))[happened, np.arange(len(frame)), chosen]
        return float(np.average(earned, weights=sample_weight))

    def _chosen(self, predictions: Array, classes: Array, payoffs: Array) -> Array:
        """The position of each prediction's action."""
        actions, given = self.utility.actions or (), pd.Index(predictions)
        if given.isin(actions).all() and (len(actions) > 2 or not given.isin(classes).all()):
            return positions(predictions, actions, "The prediction")
        is_positive = positions(predictions, classes, "The prediction")
        if len(actions) <= 2:
            return is_positive
        ladder = climb(payoffs).actions
        return np.where(is_positive, ladder[:, -1], ladder[:, 0])
