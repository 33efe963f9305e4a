"""What `fit.cv` gives."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from musvmstat.training.study import Study
from musvmstat.views import search_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    """The candidates that were tried, and what each earned on held-out rows.

    >>> cv = musvm("repaid ~ duration + checking", loans, profit, mu=[1, 0.1, 0.01]).cv
    >>> list(cv.table.columns)
    ['mu', 'mean_utility', 'se', 'n_support']
    >>> cv.one_se["mu"] >= cv.best["mu"], cv.folds.nunique()
    (True, 10)
    """

    _study: Study

    @property
    def table(self) -> pd.DataFrame:
        """A row a candidate, simplest first. `n_support` comes from a fit on all rows."""
        return search_table.cv_table(self._study)

    @property
    def folds(self) -> pd.Series | pd.DataFrame:
        """The fold that held each row out, or a column a split where the test sets overlap."""
        return search_table.folds(self._study)

    @property
    def chosen(self) -> dict[str, float]:
        """The candidate that `select` picked, and the fit uses."""
        return search_table.candidate(self._study, "chosen")

    @property
    def best(self) -> dict[str, float]:
        """The candidate with the highest held-out utility; accuracy, for `svm` without costs."""
        return search_table.candidate(self._study, "best")

    @property
    def one_se(self) -> dict[str, float]:
        """The simplest candidate within one standard error of the best."""
        return search_table.candidate(self._study, "one_se")

    def plot(self) -> "Figure":
        """The same as `fit.plot("cv")`."""
        from musvmstat.output.plots import plot

        return plot(self._study, "cv")

    def __repr__(self) -> str:
        return repr(self.table)
