"""What a fitted rule earns on new rows."""

from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.errors import InputError
from musvmstat.core.sample import Sample
from musvmstat.inference import arguments, caveats
from musvmstat.inference.arguments import Pair
from musvmstat.inference.assessment import Assessment, assess
from musvmstat.inference.scored import Scored, constant_predictions, constant_rules
from musvmstat.training.study import Study


def evaluate(
    study: Study, newdata: Any, level: float = 0.95, psi_max: Any = None, weights: Any = None
) -> pd.DataFrame:
    found = assess_holdout(study, newdata, level, psi_max, weights)
    return caveats.announce(found.table, found.caveats)


def assess_holdout(
    study: Study, newdata: Any, level: float = 0.95, psi_max: Any = None, weights: Any = None
) -> Assessment:
    """`evaluate`, with its caveats as values instead of warnings."""
    level = arguments.probability("level", level, 0.95)
    if psi_max is not None:
        if not study.is_decision:
            raise InputError("psi_max does not apply to a quantile fit, whose loss is unbounded.")
        psi_max = arguments.pair("psi_max", psi_max)
    if newdata is None:
        raise InputError("evaluate needs rows that the fit has not seen. Without, use validate().")
    rows, sample = study.read(newdata, outcome=True, weights=weights)
    notes = [*caveats.incomplete(len(rows), len(rows.index))]
    sample = with_weight(sample)
    notes += caveats.seen_in_training(study.sample, sample)
    notes += caveats.design_lost(study, sample, weighted=weights is not None)
    if psi_max is not None:
        arguments.check_psi_max(psi_max, _largest_losses(sample))
    rule = Scored(study.spec.target, sample, study.model.predict(sample))
    constants = constants_on(study, sample)
    method = f"Scored on {len(sample):,} new rows."
    return assess(study, rule, constants, level, method, psi_max, notes)


def constants_on(study: Study, new: Sample) -> tuple[Scored, ...]:
    target, training = study.spec.target, study.sample
    predictions = constant_predictions(target, training.y, training.weights)
    return constant_rules(target, new, np.array(predictions))


def with_weight(sample: Sample) -> Sample:
    counted = sample.weights > 0
    if not counted.any():
        raise InputError("Every complete row of the new data has weight 0: nothing can be scored.")
    return sample if counted.all() else sample.take(counted)


def _largest_losses(sample: Sample) -> Pair:
    """The most that -1, and +1, lost against the other action. Dominant rows count too."""
    lead = sample.utility(1) - sample.utility(-1)
    return Pair(float(lead.max()), float(-lead.min()))
