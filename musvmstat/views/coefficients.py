"""Coefficients in the data's own units."""

import numpy as np
import pandas as pd

from musvmstat.core.bases import SeriesBasis, monomial_names
from musvmstat.core.errors import InputError
from musvmstat.core.rules import Expansion, Threshold
from musvmstat.training.study import Study

INTERCEPT, CUTOFF, LOGIT_CUTOFF = "Intercept", "(cutoff)", "(logit cutoff)"


def has_params(study: Study) -> bool:
    """Whether coefficients on features reproduce the score."""
    rule = study.own_rule
    is_series = getattr(study.spec.estimator, "kernel", "series") == "series"
    return is_series and isinstance(rule, Expansion)


def params(study: Study) -> pd.Series:
    if not has_params(study):
        kind = "kernel" if isinstance(study.own_rule, Expansion) else "localized"
        reason = f"a {kind} rule has no coefficients on the covariates; see `support_vectors`"
        raise study.refuse("params", reason)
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
    return parametric_part(study).rename_axis("term").reset_index(name="estimate")


def parametric_part(study: Study, rule: Expansion | None = None) -> pd.Series:
    """All of a series rule; of a kernel rule, what is not a kernel function.

    An anchor's coefficients are added in, and its term -log(c / (1 - c)) is listed.
    """
    own, parts = rule or study.own_rule, []
    if isinstance(study.anchor, Threshold):
        parts.append(_unscaled(study, study.anchor.index, features=True))
    if isinstance(own, Expansion):
        parts.append(_unscaled(study, own, features=has_params(study)))
    values: dict[str, float] = {}
    for part in parts:
        values |= {name: values.get(name, 0.0) + value for name, value in part.items()}
    if isinstance(own, Expansion) and study.call.arguments.get("include_cutoff"):
        scaling = own.cutoff_scaling
        values[CUTOFF] = 0.0 if scaling is None else own.kappa_c / float(scaling.scale[0])
    if study.anchor is not None:
        values[LOGIT_CUTOFF] = 1.0
    return pd.Series(values, dtype=float, name="estimate") + 0.0


def _unscaled(study: Study, rule: Expansion, *, features: bool) -> dict[str, float]:
    intercept = rule.kappa_0
    slopes: dict[str, float] = {}
    if rule.cutoff_scaling is not None:
        intercept += rule.kappa_c * float(rule.cutoff_scaling.apply(np.zeros(1))[0])
    if features and isinstance(rule.basis, SeriesBasis):
        slope = rule.coef / rule.basis.scaling.scale
        intercept -= float(slope @ rule.basis.scaling.center)
        names = monomial_names(study.model.encoder.names, rule.basis.degree)
        for name, value in zip(names, slope, strict=True):
            # The formula's x:z and the expansion's x:z are one column under one name.
            slopes[name] = slopes.get(name, 0.0) + float(value)
    return {INTERCEPT: intercept, **slopes} if study.schema.has_intercept else slopes
