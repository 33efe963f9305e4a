"""The result of every estimator. Modules that a plain fit does not need are imported on use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from musvmstat.core.errors import InputError
from musvmstat.core.files import PathLike
from musvmstat.results.search_result import Search
from musvmstat.training.study import Study
from musvmstat.views import coefficients, overview, predictions, search_table, support

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from musvmstat.output.summary import Summary
    from musvmstat.results.comparison_result import Comparison

ByClass = float | tuple[float, float] | None


class Source(NamedTuple):
    """The data and arguments as they were given, which `update` may need. They are never saved."""

    data: pd.DataFrame
    arguments: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted rule. It is immutable and picklable, and every table is a plain pandas object.

    In the examples, `fit`, `loans` and `profit` are those of the README.
    """

    _study: Study
    _refit: Callable[[Study, Source | None, dict[str, Any]], "Fit"]
    _source: Source | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._study, self._refit)

    def __repr__(self) -> str:
        return f"<{self._study.call.function} fit: {self._study.schema.formula}; {self.nobs} rows>"

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def predict(self, newdata: Any = None, type: str = "action") -> pd.Series:
        """One entry for each row of `newdata`, or of the training data; missing where an input is.

        `type` is "action" (+1 where the score is positive, else -1), "score", "label" or, for a
        logit, "probability". A row where one action is best under both outcomes gets that action.
        A quantile fit gives the quantile.

        >>> fit.predict(loans.head(3), type="label").tolist()
        ['approve', 'reject', 'approve']
        """
        return predictions.predict(self._study, newdata, type)

    @property
    def fittedvalues(self) -> pd.Series:
        """The scores of the rows that were used."""
        return predictions.fitted_values(self._study)

    def pred_table(self, newdata: Any = None) -> pd.DataFrame:
        """Counts of rows, by outcome and action. Weights do not enter.

        >>> fit.pred_table().sum(axis="columns").tolist()
        [300, 700]
        """
        return predictions.pred_table(self._study, newdata)

    @property
    def params(self) -> pd.Series:
        """Coefficients in the data's units, which give the score; "(cutoff)" multiplies -c(x).

        A logit's are the usual ones. They give its index, and the score is that minus c(x)'s.
        """
        return coefficients.params(self._study)

    def coef(self, scale: str | None = None) -> pd.Series:
        """`params`; with scale="cutoff", divided by kappa_c, which is Elliott and Lieli's scale.

        >>> float(fit.coef(scale="cutoff")["(cutoff)"])
        1.0
        """
        return coefficients.coef(self._study, scale)

    @property
    def mu(self) -> float:
        """The penalty of Sun's (11). It is infinite where an anchor was kept as it is."""
        return overview.setting(self._study, "mu")

    @property
    def tau(self) -> float:
        """The RBF kernel's parameter."""
        return overview.setting(self._study, "tau")

    @property
    def rho(self) -> float:
        """The parameter that sets the two class margins."""
        return overview.setting(self._study, "rho")

    @property
    def degree(self) -> int:
        """The order of the polynomial; 1 for a linear rule."""
        return int(overview.setting(self._study, "degree"))

    @property
    def nobs(self) -> int:
        """The number of complete rows with a positive weight."""
        return overview.nobs(self._study)

    @property
    def objective(self) -> float:
        """What was minimised: Sun's (11) for an SVM, minus the mean log-likelihood for a logit."""
        return overview.objective(self._study)

    @property
    def duality_gap(self) -> float:
        """How far `objective` can be above the true minimum, as a share of it."""
        return overview.duality_gap(self._study)

    @property
    def converged(self) -> bool:
        """For an SVM, whether the duality gap is at most 1e-8; for exact=True, whether it is 0."""
        return overview.certificate(self._study).converged

    @property
    def margin(self) -> float:
        """The geometric margin: the distance between the two class margins, in scaled features."""
        return support.margin(self._study)

    @property
    def support_vectors(self) -> pd.DataFrame:
        """The rows on or inside the margin, with their multipliers, scores and covariates."""
        return support.support_vectors(self._study)

    def votes(self, newdata: Any) -> pd.DataFrame:
        """Each support vector's share of a score: a row sums to it, with the column "Intercept".

        >>> new = loans.head(3)
        >>> np.allclose(fit.votes(new).sum(axis="columns"), fit.predict(new, "score"))
        True
        """
        return support.votes(self._study, newdata)

    @property
    def cv(self) -> Search:
        """The cross-validated search: `table`, `folds`, `chosen`, `best`, `one_se`, `plot()`."""
        search_table.require_search(self._study)
        return Search(self._study)

    @property
    def regions(self) -> pd.DataFrame:
        """A row for each region of a localized fit."""
        from musvmstat.views.region_table import region_table

        return region_table(self._study)

    def update(self, formula: str | None = None, **changes: Any) -> "Fit":
        """Fit again with some arguments changed. In `formula`, a dot is what stood there before.

        >>> "age" in fit.update(". ~ . - age", mu=0.1).params
        False
        """
        changes = changes if formula is None else {"formula": formula, **changes}
        return self._refit(self._study, self._source, changes)

    def bounds(
        self,
        delta: float = 0.05,
        gamma: ByClass = None,
        psi_max: ByClass = None,
        kernel_max: float | None = None,
        intercept_max: float | None = None,
        utility_range: float | tuple[float, float] | None = None,
    ) -> pd.DataFrame:
        """Sun's generalization bounds, which hold with probability 1 - `delta`.

        `gamma` and `psi_max` are a number or a (positive, negative) pair. A supremum that is left
        out is taken from the sample, and the bound is then not `guaranteed`.

        >>> bool(fit.bounds().loc["Corollary 6(i)", "vacuous"])
        True
        """
        from musvmstat.inference.bounds import bounds

        return bounds(self._study, delta, gamma, psi_max, kernel_max, intercept_max, utility_range)

    def evaluate(
        self, newdata: Any, level: float = 0.95, psi_max: ByClass = None, weights: Any = None
    ) -> pd.DataFrame:
        """Mean utility on new rows, and the gain over the better constant action, with intervals.

        With `psi_max`, the largest possible loss, the gain's interval holds in finite samples.

        >>> fit.update(data=loans[:500]).evaluate(loans[500:]).columns[:4].tolist()
        ['estimate', 'se', 'lower', 'upper']
        """
        from musvmstat.inference.holdout import evaluate

        return evaluate(self._study, newdata, level, psi_max, weights)

    def validate(
        self,
        level: float = 0.95,
        start: Any = None,
        step: int | None = None,
        window: int | None = None,
        decisions: bool = False,
    ) -> pd.DataFrame:
        """The table of `evaluate` by forward validation, with everything relearnt at each step.

        With `decisions=True` it gives each scored row's decision instead.

        >>> fit.validate().index.tolist()
        ['mean_utility', 'gain']
        """
        from musvmstat.inference.validate import validate

        return validate(self._study, level, start, step, window, decisions)

    def robustness(self, epsilon: float, psi_max: float | None = None) -> pd.DataFrame:
        """How far a share `epsilon` of arbitrary rows can move the score: a row a region.

        >>> fit.update(intercept="penalized").robustness(0.01)[["maxbias", "certified"]].shape
        (1, 2)
        """
        from musvmstat.inference.robustness import robustness

        return robustness(self._study, epsilon, psi_max)

    def summary(self) -> "Summary":
        """A summary that prints like R's, and has `as_text()`, `as_html()` and `as_latex()`.

        >>> "logit" in fit.summary().as_text().lower()
        True
        """
        from musvmstat.output.summary import summarize

        return summarize(self._study)

    def tidy(self) -> pd.DataFrame:
        """A row a coefficient. A kernel rule has only its parametric terms.

        >>> fit.tidy().columns.tolist()
        ['term', 'estimate']
        """
        return coefficients.tidy(self._study)

    def glance(self) -> pd.DataFrame:
        """One row of figures about the fit.

        >>> fit.glance()["nobs"].item()
        1000
        """
        return overview.glance(self._study)

    def augment(self, newdata: Any = None) -> pd.DataFrame:
        """The rows that were used, or `newdata`, with the score and the action beside them.

        >>> fit.augment().columns[-4:].tolist()
        ['.fitted', '.action', '.cutoff', '.utility']
        """
        return predictions.augment(self._study, newdata)

    def plot(
        self,
        kind: str | None = None,
        *,
        covariates: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
    ) -> "Figure":
        """A matplotlib Figure: "cv", "path", "margin", "boundary", "bounds" or "regions".

        "boundary" and "regions" show one or two `covariates`, with the others held `at` values.

        >>> fit.plot("boundary", covariates=["amount", "duration"]).savefig("boundary.png")
        """
        from musvmstat.output.plots import plot

        return plot(self._study, kind, covariates=covariates, at=at)

    def report(
        self,
        path: PathLike,
        newdata: Any = None,
        compare: "Mapping[str, Fit] | Comparison | None" = None,
        title: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Path:
        """Write a self-contained report, .html or .pdf. `labels` renames variables in it.

        >>> fit.report("credit.html").name
        'credit.html'
        """
        from musvmstat.output.report import write_report

        others = (
            None if compare is None else getattr(compare, "_compared", None) or studies(compare)
        )
        return write_report(
            self._study, path, newdata=newdata, compare=others, title=title, labels=labels
        )

    def save(self, path: PathLike) -> Path:
        """Write a file for `load_fit`. It holds no pickle, but holds the columns that were used.

        >>> fit.save("credit.musvm").name
        'credit.musvm'
        """
        from musvmstat.storage.archive import save

        return save(self._study, path)

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        from musvmstat.output.maketables import coef_table

        return coef_table(self._study)

    @property
    def __maketables_depvar__(self) -> str:
        from musvmstat.output.maketables import depvar

        return depvar(self._study)

    @property
    def __maketables_stat_labels__(self) -> dict[str, str]:
        from musvmstat.output.maketables import STAT_LABELS

        return dict(STAT_LABELS)

    def __maketables_stat__(self, key: str) -> Any:
        from musvmstat.output.maketables import stat

        return stat(self._study, key)


def studies(fits: Any) -> dict[str, Study]:
    """The studies behind a user's dict of named fits."""
    if not isinstance(fits, Mapping) or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise InputError(
            f'Give the fits to compare as a dict, such as {{"logit": fit}}; got {fits!r:.80}.'
        )
    return {str(name): fit._study for name, fit in fits.items()}
