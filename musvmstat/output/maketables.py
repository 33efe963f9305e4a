"""What maketables asks of a model, so that a fit can share a table with other packages' models."""

from typing import Any

import numpy as np
import pandas as pd

from musvmstat.training.study import Study
from musvmstat.views.coefficients import INTERCEPT, parametric_part
from musvmstat.views.overview import glance, nobs

# Of the columns of `glance`. maketables does not escape an underscore for LaTeX.
STAT_LABELS = {
    "objective": "Objective",
    "duality_gap": "Duality gap",
    "n_support": "Support vectors",
    "n_regions": "Regions",
    "action_rate": "Action rate",
    "in_sample_utility": "In-sample utility",
    "in_sample_loss": "In-sample loss",
    "cv_utility": "Cross-validated utility",
    "cv_loss": "Cross-validated loss",
    "cv_se": "Its standard error",
}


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
    if key in STAT_LABELS:  # only these are worth the cross-validation that `glance` may run
        row = glance(study)
        return row[key].item() if key in row else None
    return study.as_arguments(study.model.learnt.setting).get(key)
