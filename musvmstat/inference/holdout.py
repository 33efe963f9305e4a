"""What a fitted rule earns on new rows."""

from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.errors import InputError
from musvmstat.core.sample import Sample
from musvmstat.inference import arguments, caveats, groups, holdout_checks
from musvmstat.inference.assessment import Assessment, assess, constant_names, read_psi_max
from musvmstat.inference.guarantees import Betting, declared_losses
from musvmstat.inference.ledger import Ledger
from musvmstat.inference.overrides import Overrides
from musvmstat.inference.scored import Scored, constant_rules
from musvmstat.training.study import Study, load_frame


def evaluate(
    study: Study,
    newdata: Any,
    level: float = 0.95,
    psi_max: Any = None,
    weights: Any = None,
    *,
    utility: Any = None,
    by: Any = None,
) -> pd.DataFrame:
    found = assess_holdout(study, newdata, level, psi_max, weights, utility=utility, by=by)
    return found.announced()


def assess_holdout(
    study: Study,
    newdata: Any,
    level: float = 0.95,
    psi_max: Any = None,
    weights: Any = None,
    *,
    utility: Any = None,
    by: Any = None,
) -> Assessment:
    """The table of `evaluate`, with its caveats as values instead of warnings."""
    level = arguments.probability("level", level, 0.95)
    psi_max = read_psi_max(study, psi_max)
    if newdata is None:
        raise InputError("evaluate needs rows that the fit has not seen. Without, use validate().")
    frame = load_frame(newdata, study.schema.types)
    rows, own = study.read(frame, outcome=True, weights=weights)
    levels = groups.read_groups(study, rows, frame, by)
    overrides = Overrides(study, rows, frame, utility)
    sample = overrides.on(own)
    counted = np.flatnonzero(sample.weights)
    if not len(counted) and own.weights.any():
        raise InputError("No complete row of the new data has the values that utility= needs.")
    own, sample = own.take(counted), with_weight(sample)
    target, time = study.target, study.schema.time
    scores = study.rule.score(own)
    ledger = Ledger(
        rule=Scored(target, sample, target.predict(scores, own)),
        constants=dict(zip(constant_names(study), constants_on(study, sample), strict=True)),
        scores=scores,
        labels=rows.frame.index[counted],
        times=None if sample.periods is None else rows.frame[time].iloc[counted],
        earlier=(study.sample if utility is None and study.has_rows else sample.take(slice(0)),),
        covers="this fitted rule",
        own_payoffs=utility is None,
    )
    undecided = holdout_checks.count_undecided(study, frame, rows)
    notes = [*holdout_checks.unscored(study, rows, undecided), *overrides.caveats()]
    notes += caveats.seen_in_training(study, own)
    notes += caveats.design_lost(study, own, weighted=weights is not None)
    notes += holdout_checks.not_after_training(study, ledger.times)
    if weights is None and target.actions:
        notes += holdout_checks.weights_misapplied(study, own)
    finite = None
    if psi_max is not None:
        finite = Betting(declared_losses(psi_max, target, sample), study.spec.seed)
    found = assess(ledger, level, f"Scored on {len(sample):,} new rows.", finite, notes)
    if levels is not None:
        found = groups.by_group(found, levels.iloc[counted], finite)
    found.table.attrs.update(nobs=found.nobs, undecided=undecided)
    return found


def constants_on(study: Study, new: Sample) -> tuple[Scored, ...]:
    return constant_rules(study.target, new, np.array(study.digest.baselines))


def with_weight(sample: Sample) -> Sample:
    counted = sample.weights > 0
    if not counted.any():
        raise InputError("Every complete row of the new data has weight 0: nothing can be scored.")
    return sample if counted.all() else sample.take(counted)
