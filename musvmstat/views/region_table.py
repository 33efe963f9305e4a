"""The table of a localized fit's regions."""

from typing import Any

import numpy as np
import pandas as pd

from musvmstat.training.study import Study
from musvmstat.views.support import support_of


def region_table(study: Study) -> pd.DataFrame:
    """A row a region. `rows` counts those that it was fitted to, its overlap included."""
    if not study.is_localized:
        raise study.refuse("regions", "it has one rule for all rows; pass regions= to localize it")
    machine = study.machine("regions")
    names = ["mu", *["tau"] * (machine.kernel == "rbf"), *["degree"] * (max(machine.degree) > 1)]
    actions = study.model.target.predict(study.scores, study.sample)
    table = []
    for region, part in zip(study.regions, study.parts, strict=True):
        weights, certificate = part.sample.weights, part.rule.certificate
        row: dict[str, Any] = {"rows": np.count_nonzero(weights)}
        if study.is_decision:
            acts = actions[part.positions] > 0
            row["action_rate"] = np.average(acts, weights=weights) if weights.any() else np.nan
        row |= {name: part.setting.get(name, np.nan) for name in names}
        row["n_support"] = len(support_of(machine, part).positions)
        row["objective"] = certificate.objective
        row["duality_gap"] = np.nan if certificate.multipliers is None else certificate.gap
        table.append(row | {"fallback": region.fallback})
    return pd.DataFrame(table, study.region_labels)
