"""Single figures about a fit."""

from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.averages import Average, average
from musvmstat.core.rules import Certificate
from musvmstat.estimators.machine import Machine
from musvmstat.estimators.max_utility import MaxUtility
from musvmstat.training.study import Study
from musvmstat.views.support import count_support


def setting(study: Study, name: str) -> float:
    """The value of a tuning parameter, given or chosen."""
    chosen = study.as_arguments(study.model.learnt.setting)
    if name not in chosen and any(name in region.setting for region in study.regions):
        raise study.refuse(name, "each region has its own; see `regions`")
    if name not in chosen:
        raise study.refuse(name, f"its tuning parameters are {', '.join(chosen) or 'none'}")
    return chosen[name]


def certificate(study: Study) -> Certificate:
    """The fit's certificate; of several problems, the one with the largest gap."""
    return max(study.model.rule.certificates, key=lambda one: (not one.converged, one.gap))


def objective(study: Study) -> float:
    if study.is_localized:
        study.only_part("objective")
    return float(certificate(study).objective)


def duality_gap(study: Study) -> float:
    gap = certificate(study).gap
    if not isinstance(study.spec.estimator, MaxUtility):
        study.machine("duality_gap")
    elif np.isnan(gap):
        raise study.refuse("duality_gap", "a search proves no bound; exact=True gives one")
    return float(gap)


def nobs(study: Study) -> int:
    """As in R, a row of zero weight does not count."""
    return int(np.count_nonzero(study.rows.weights))


def held_out_utilities(study: Study) -> dict[str, Average]:
    """Cross-validated means on the same rows: the rule, a logit, and each constant action."""
    own, sample = study.held_out.payoffs, study.sample
    payoffs = {"rule": own}
    if study.is_decision:
        payoffs["logit"] = study.held_out_logit
        for name, action in (("negative", -1.0), ("positive", 1.0)):
            payoffs[name] = np.where(np.isnan(own), np.nan, sample.utility(action))
    return {name: average(values, sample) for name, values in payoffs.items()}


def glance(study: Study) -> pd.DataFrame:
    found, target, sample = certificate(study), study.model.target, study.sample
    row: dict[str, Any] = {"nobs": nobs(study), **study.as_arguments(study.model.learnt.setting)}
    if study.is_localized:
        row["n_regions"] = len(study.regions)
    else:
        row["objective"] = found.objective
    if isinstance(study.spec.estimator, Machine):
        row |= {"duality_gap": found.gap, "n_support": count_support(study)}
    row["converged"] = found.converged
    in_sample = average(target.payoff(study.scores, sample), sample).mean
    held_out = average(study.held_out.payoffs, sample)
    if study.is_decision:
        row["action_rate"] = average(1.0 * (target.predict(study.scores, sample) > 0), sample).mean
        row |= {"in_sample_utility": in_sample, "cv_utility": held_out.mean}
    else:
        row |= {"in_sample_loss": -in_sample, "cv_loss": -held_out.mean}
    return pd.DataFrame([row | {"cv_se": held_out.se}])
