"""Coefficients in the data's own units."""

import pandas as pd

from musvmstat.core.errors import InputError
from musvmstat.core.rules import CUTOFF, INTERCEPT, LOGIT_CUTOFF, Rule
from musvmstat.training.study import Study
from musvmstat.views.logit_tables import logit_tables


def params(study: Study) -> pd.Series:
    if form := study.rule.remainder:
        reason = f"the rule holds {form}, so it has no coefficients on the covariates"
        raise study.refuse("params", f"{reason}; see `explain()` and `tidy()`")
    return parametric_part(study)


def coef(study: Study, scale: str | None) -> pd.Series:
    if scale not in (None, "cutoff"):
        raise InputError(f'scale must be None or "cutoff"; got {scale!r}.')
    values = params(study)
    if scale is None:
        return values
    if not values.get(CUTOFF, 0.0) > 0:
        reason = "kappa_c is 0, because the cutoff is constant, left out or of no help to the rule"
        raise study.refuse('scale="cutoff"', reason)
    return values / values[CUTOFF]


def tidy(study: Study) -> pd.DataFrame:
    table = parametric_part(study).to_frame()
    if logit := logit_tables(study):
        table = table.join(logit.tidy())
    return table.rename_axis("term").reset_index()


def parametric_part(study: Study, rule: Rule | None = None) -> pd.Series:
    """The coefficients of the fit's rule, or of one on its path, with the cutoff's last."""
    names = study.model.encoder.names
    values = (rule or study.rule).coefficients(names)
    if not study.schema.has_intercept and INTERCEPT not in names:
        values.pop(INTERCEPT, None)
    for term in study.description.terms:
        values.setdefault(term, 0.0)
    for term in (CUTOFF, LOGIT_CUTOFF):
        if term in values:
            values[term] = values.pop(term)
    return pd.Series(values, dtype=float, name="estimate") + 0.0
