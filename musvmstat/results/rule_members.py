"""The members of a result that say what the rule is and what it does."""

from typing import Any

import pandas as pd

from musvmstat.training.study import Study
from musvmstat.utility import Utility
from musvmstat.views import allocation, coefficients, overview, predictions, problem_table


class RuleMembers:
    _study: Study

    def predict(
        self, newdata: Any = None, type: str = "action", errors: str = "raise"
    ) -> pd.Series:
        """Decide each row.

        One warning names the values that lie far outside the training range.

        Parameters
        ----------
        newdata : DataFrame, dict, list of dicts or path, optional
            The rows to decide. None is the training data.
        type : {"action", "score", "label", "probability"}
            "action" is +1 where the score is positive, else -1, and "label" is that action's name.
            A row where one action is best under both outcomes gets that action. With three or more
            actions, both give the name. Only a rule that models the probability has "probability".
        errors : {"raise", "missing"}
            What a row that cannot be scored, as for an unseen level, does. With "missing" it gets
            a missing value, and one warning counts such rows; `check` gives their reasons.

        Returns
        -------
        Series
            One entry for each row, on the rows' index, and missing where an input is. A quantile
            fit gives the quantile.

        Examples
        --------
        >>> fit.predict(loans.head(3), type="label").tolist()
        ['approve', 'reject', 'approve']
        """
        return predictions.predict(self._study, newdata, type, errors)

    def check(self, newdata: Any) -> pd.DataFrame:
        """List the problems in new rows, before deciding on them.

        Parameters
        ----------
        newdata : DataFrame, dict, list of dicts or path
            The rows, which need not hold the outcome.

        Returns
        -------
        DataFrame
            A row for each problem, and none where all is well. `row` is the label of the row at
            fault, `column` and `value` say where, and `problem` is "unseen level", "missing",
            "not finite", "out of range", "payoffs reversed", "wrong type" or "function failed".

        Examples
        --------
        >>> fit.check(loans.head(2).assign(age=[-999, 30], purpose=["business", "yacht"]))
           row   column  value       problem
        0    0      age   -999  out of range
        1    1  purpose  yacht  unseen level
        """
        return problem_table.problems(self._study, newdata)[0]

    def allocate(self, newdata: Any, budget: float, cost: Any = 1) -> pd.Series:
        """Decide each row, when only so much can be spent on the positive action.

        Rows are taken in the order of their expected gain for each unit of cost, and one that no
        longer fits is skipped. Money stays unspent rather than go to a row at an expected loss, or
        to one that `predict` turns down. The score of a rule that gives no probability is first
        calibrated out of sample, which takes five refits, once.

        Parameters
        ----------
        newdata : DataFrame, dict or path
            The rows that share the budget.
        budget : float
            The most that the rows acted on may cost in all.
        cost : float, str or array
            What acting on a row takes from the budget: a number, a column or an expression. It is
            not subtracted from the payoffs, which should allow for it already.

        Returns
        -------
        Series
            Actions like those of `predict`. Ties go to the larger gain, then to the earlier row.

        Examples
        --------
        >>> actions = fit.allocate(loans, budget=500_000, cost="amount")
        >>> bool(499_000 < loans["amount"][actions == 1].sum() <= 500_000)
        True
        """
        return allocation.allocate(self._study, newdata, budget, cost)

    @property
    def formula(self) -> str:
        """The formula that was fitted.

        Returns
        -------
        str
            The formula, with any `update` applied.

        Examples
        --------
        >>> fit.formula.split()[:3]
        ['repaid', '~', 'log(amount)']
        """
        return self._study.schema.formula

    @property
    def utility(self) -> Utility:
        """The payoffs that the rule was fitted to.

        Returns
        -------
        Utility
            The payoffs, with the values that their constants had. A quantile fit has none.

        Examples
        --------
        >>> fit.utility.actions
        ('reject', 'approve')
        """
        self._study.require("actions", "utility")
        assert self._study.schema.utility is not None
        return self._study.schema.utility

    @property
    def fittedvalues(self) -> pd.Series:
        """The scores of the training rows.

        Returns
        -------
        Series
            One score for each row that was used.

        Examples
        --------
        >>> len(fit.fittedvalues)
        1000
        """
        return predictions.fitted_values(self._study)

    def pred_table(self, newdata: Any = None) -> pd.DataFrame:
        """Count the rows by outcome and action.

        Parameters
        ----------
        newdata : DataFrame, dict or path, optional
            Rows with their outcomes. None is the training data.

        Returns
        -------
        DataFrame
            A row for each outcome and a column for each action. Weights do not enter.

        Examples
        --------
        >>> fit.pred_table().sum(axis="columns").tolist()
        [300, 700]
        """
        return predictions.pred_table(self._study, newdata)

    @property
    def params(self) -> pd.Series:
        """The coefficients in the data's own units, which give the score.

        A logit's are the usual ones: they give its index, and the score is that minus the index of
        c(x). A kernel rule or a localized one has no such list; see `tidy`.

        Returns
        -------
        Series
            A coefficient for each term. "(cutoff)" multiplies -c(x).

        Examples
        --------
        >>> fit.params.index[[0, -1]].tolist()
        ['Intercept', '(cutoff)']
        """
        return coefficients.params(self._study)

    def coef(self, scale: str | None = None) -> pd.Series:
        """Give the coefficients, on a scale of your choice.

        Parameters
        ----------
        scale : {"cutoff"}, optional
            None gives `params`. "cutoff" divides them by the cutoff's coefficient, which is Elliott
            and Lieli's scale.

        Returns
        -------
        Series
            A coefficient for each term.

        Examples
        --------
        >>> float(fit.coef(scale="cutoff")["(cutoff)"])
        1.0
        """
        return coefficients.coef(self._study, scale)

    @property
    def nobs(self) -> int:
        """The number of rows that were used.

        Returns
        -------
        int
            The complete rows with a positive weight.

        Examples
        --------
        >>> fit.nobs
        1000
        """
        return overview.nobs(self._study)

    def tidy(self) -> pd.DataFrame:
        """Give the coefficients as a table, as broom does.

        Returns
        -------
        DataFrame
            A row for each coefficient. A kernel rule has only its parametric terms. A logit also
            has `se`, `statistic`, `p_value`, `lower`, `upper`, `marginal_effect` and `marginal_se`.

        Examples
        --------
        >>> fit.tidy().columns.tolist()
        ['term', 'estimate']
        """
        return coefficients.tidy(self._study)

    def glance(self) -> pd.DataFrame:
        """Give the fit's main figures in one row, as broom does.

        Returns
        -------
        DataFrame
            The number of rows, the tuning parameters, the certificate, and the utility in sample
            and in cross-validation.

        Examples
        --------
        >>> fit.glance()["nobs"].item()
        1000
        """
        return overview.glance(self._study)

    def augment(self, newdata: Any = None) -> pd.DataFrame:
        """Give the rows with the score and the action beside them, as broom does.

        Parameters
        ----------
        newdata : DataFrame, dict or path, optional
            Rows, which need not hold the outcome. None is the training rows that were used.

        Returns
        -------
        DataFrame
            The rows, and further columns whose names start with a dot.

        Examples
        --------
        >>> fit.augment().columns[-4:].tolist()
        ['.fitted', '.action', '.cutoff', '.utility']
        """
        return predictions.augment(self._study, newdata)
