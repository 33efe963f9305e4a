"""A logit's standard errors, log-likelihood and marginal effects, under the names of its terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core import validation as check
from musvmstat.core.averages import clusterings
from musvmstat.core.bases import monomial_names, monomials
from musvmstat.core.errors import warn
from musvmstat.core.rules import INTERCEPT
from musvmstat.inference import arguments
from musvmstat.inference.caveats import Caveat
from musvmstat.inference.sandwich import Estimates, MaximumLikelihood
from musvmstat.training.study import Study

# Below this many clusters, normal p-values are known to be too small.
_FEW_CLUSTERS = 30
_TERMS_NAMED = 6


@dataclass(frozen=True, eq=False)
class LogitTables:
    terms: pd.Index
    fitted: MaximumLikelihood

    def coefficients(self, alpha: Any = 0.05) -> pd.DataFrame:
        return self._table(self.fitted.coefficients, alpha)

    def covariance(self) -> pd.DataFrame:
        return pd.DataFrame(self.fitted.coefficients.covariance, self.terms, self.terms, copy=True)

    def marginal_effects(self, dummy: Any = False, alpha: Any = 0.05) -> pd.DataFrame:
        effects = self.fitted.marginal_effects(dummy=check.flag("dummy", dummy))
        return self._table(effects, alpha).drop(index=INTERCEPT, errors="ignore")

    def tidy(self) -> pd.DataFrame:
        """The columns that follow a term's estimate."""
        effects = self.marginal_effects()
        table = self.coefficients().drop(columns="estimate")
        return table.assign(marginal_effect=effects["estimate"], marginal_se=effects["se"])

    def figures(self) -> dict[str, float]:
        """Under the names that statsmodels gives them."""
        fitted = self.fitted
        llf, llnull = fitted.curvature.log_likelihood, fitted.null_log_likelihood
        return {
            "llf": llf,
            "llnull": llnull,
            "prsquared": 1 - llf / llnull,
            "aic": 2 * fitted.rank - 2 * llf,
            "bic": float(np.log(len(fitted.sample))) * fitted.rank - 2 * llf,
        }

    def kind_of_errors(self) -> str:
        """A sentence that says how the standard errors were found."""
        sample = self.fitted.sample
        if counts := self._cluster_counts():
            listed = " by ".join(f"{count:,}" for count in counts)
            text = f"Standard errors are clustered ({listed} clusters)."
            if min(counts) < _FEW_CLUSTERS:
                text += " With so few clusters, the p-values tend to be too small."
            return text
        if sample.periods is not None:
            return "Standard errors allow for autocorrelation (equal-weighted cosine)."
        if self.fitted.is_classical:
            return "Standard errors are the classical ones."
        return "Standard errors are robust (HC0), as sampling weights require."

    def collinearity(self) -> list[Caveat]:
        if not self.fitted.collinear.any():
            return []
        text = (
            f"Some terms are constant or collinear: {self._named(self.fitted.collinear)}. The data "
            "cannot tell their coefficients apart, so they have no standard errors. The "
            "probabilities of these rows are not affected. Drop the terms that are redundant."
        )
        return [Caveat(text)]

    def partial_separation(self) -> list[Caveat]:
        """Complete separation is the estimator's to report."""
        count = self.fitted.curvature.separated_rows
        if count in (0, len(self.fitted.sample)):
            return []
        involved = self.fitted.separating if self.fitted.separating.any() else self.fitted.collinear
        text = (
            f"Some terms separate the outcomes, and so predict {count:,} of the rows perfectly: "
            f"{self._named(involved)}. Their coefficients have no finite value and no standard "
            "errors, and the rule is too sure of such rows. Merge rare levels, or drop the terms."
        )
        return [Caveat(text)]

    def caveats(self) -> list[Caveat]:
        return [*self.collinearity(), *self.partial_separation()]

    def _cluster_counts(self) -> list[int]:
        return [len(np.unique(codes)) for codes in clusterings(self.fitted.sample)]

    def _named(self, chosen: Any) -> str:
        names = self.terms[chosen].tolist()
        listed = ", ".join(names[:_TERMS_NAMED])
        if len(names) > _TERMS_NAMED:
            listed += f" and {len(names) - _TERMS_NAMED:,} more"
        return listed

    def _table(self, found: Estimates, alpha: Any) -> pd.DataFrame:
        lower, upper = found.interval(arguments.probability("alpha", alpha, 0.05))
        columns = {
            "estimate": found.values,
            "se": found.se,
            "statistic": found.statistics,
            "p_value": found.p_values,
            "lower": lower,
            "upper": upper,
        }
        return pd.DataFrame(columns, self.terms)


def logit_tables(study: Study) -> LogitTables | None:
    """None unless the fit maximised a likelihood, and has its rows."""
    return study.once("logit tables", lambda: _logit_tables(study)) if study.has_rows else None


def warn_of_terms(study: Study) -> None:
    """Warn of a logit's terms that the data cannot estimate. The features are not kept."""
    tables = _logit_tables(study)
    for caveat in tables.caveats() if tables else ():
        warn(caveat.text)


def _logit_tables(study: Study) -> LogitTables | None:
    model = study.estimator.likelihood_model(study.rule)
    if model is None:
        return None
    index, sample = model.polynomial, study.sample
    if not sample.weights.all():
        sample = sample.take(sample.weights > 0)
    scaling, phi = model.scaling, monomials(sample.X, model.degree)
    names = monomial_names(study.model.encoder.names, model.degree)
    F, coef, to_terms = scaling.apply(phi), index.coef, np.diag(1 / scaling.scale)
    is_binary = ((phi == 0) | (phi == 1)).all(axis=0)
    dummies = {names[j]: phi[:, j] == 1 for j in np.flatnonzero(is_binary)}
    if study.schema.has_intercept:
        names, coef = [INTERCEPT, *names], np.append(index.kappa_0, coef)
        F, to_terms = np.column_stack([np.ones(len(F)), F]), np.pad(to_terms, (1, 0))
        to_terms[0] = np.append(1, -scaling.center / scaling.scale)
    # The formula's x:z and the expansion's x:z are one column under one name.
    merged = pd.DataFrame(to_terms, names).groupby(level=0, sort=False).sum()
    ones = {merged.index.get_loc(name): where for name, where in dummies.items()}
    fitted = MaximumLikelihood(F, coef, merged.to_numpy(), ones, model.link, sample)
    return LogitTables(merged.index, fitted)


def require_logit(study: Study, member: str) -> LogitTables:
    # Where the rows were not saved, `_logit_tables` says that they are needed.
    tables = logit_tables(study) if study.has_rows else _logit_tables(study)
    if tables is None:
        reason = (
            "it is not a plain logit, so its coefficients have no standard errors and "
            "do not measure effects on a probability; for those, fit logit() to the same formula"
        )
        raise study.refuse(member, reason)
    return tables
