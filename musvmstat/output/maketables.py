"""What maketables asks of a model, so that a fit can share a table with other packages' models."""

from typing import Any

import numpy as np
import pandas as pd

from musvmstat.output.views.coefficients import INTERCEPT, parametric_part
from musvmstat.output.views.overview import glance, nobs
from musvmstat.training.study import Study

_GLANCED = (
    *("objective", "duality_gap", "n_support", "n_regions", "action_rate", "cv_se"),
    *("in_sample_utility", "cv_utility", "in_sample_loss", "cv_loss"),
)


def coef_table(study: Study) -> pd.DataFrame:
    """No standard errors are known, and maketables prints a dash for a missing one."""
    b = parametric_part(study)
    # maketables fails on a model without rows, as a localized fit would be.
    b = (b if len(b) else b.reindex([INTERCEPT])).rename_axis("Coefficient")
    return pd.DataFrame({"b": b, "se": np.nan, "t": np.nan, "p": np.nan})


def depvar(study: Study) -> str:
    return study.schema.outcome


def stat(study: Study, key: str) -> Any:
    """`N`, or a column of `glance`; None for a statistic that the fit does not have."""
    if key in ("N", "nobs"):
        return nobs(study)
    if key in _GLANCED:  # only these are worth the cross-validation that `glance` may run
        row = glance(study)
        return row[key].item() if key in row else None
    return study.model.learnt.setting.get(key)
