"""What a way of fitting earns out of sample, when there are no new rows."""

from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.errors import InputError
from musvmstat.inference import arguments, caveats, forward
from musvmstat.inference.assessment import Assessment, assess
from musvmstat.inference.schedules import schedule
from musvmstat.inference.scored import Scored, constant_rules
from musvmstat.training.study import Study


def validate(
    study: Study,
    level: float = 0.95,
    start: Any = None,
    step: int | None = None,
    window: int | None = None,
    decisions: bool = False,
) -> pd.DataFrame:
    if not isinstance(decisions, bool | np.bool_):
        raise InputError(f"decisions must be True or False; got {decisions!r:.60}.")
    found, rows = _run(study, level, start, step, window)
    return rows if decisions else caveats.announce(found.table, found.caveats)


def assess_forward(
    study: Study,
    level: float = 0.95,
    start: Any = None,
    step: int | None = None,
    window: int | None = None,
) -> Assessment:
    """`validate`, with its caveats as values instead of warnings."""
    return _run(study, level, start, step, window)[0]


def _run(
    study: Study, level: float, start: Any, step: Any, window: Any
) -> tuple[Assessment, pd.DataFrame]:
    level = arguments.probability("level", level, 0.95)
    counted = np.flatnonzero(study.sample.weights)
    spec, rows, sample = study.spec, study.rows.take(counted), study.sample.take(counted)
    times = forward.times_of(study, counted)
    plan = schedule(sample, spec.seed, spec.horizon, start, step, window, times)
    walk = forward.walk(study, counted, sample, [plan])
    rule = Scored(spec.target, walk.scored(sample), walk.predictions)
    constants = constant_rules(spec.target, rule.sample, walk.constants)
    columns = {"step": walk.step, "n_train": walk.trained_on}
    if study.is_decision:
        signs = {"action": walk.predictions.astype(int), "outcome": rule.sample.y.astype(int)}
        columns |= {"score": walk.scores, **signs}
    else:
        columns |= {"quantile": walk.predictions, "outcome": rule.sample.y}
    columns |= {"utility": rule.payoffs, "weight": rule.sample.weights}
    table = pd.DataFrame(columns, index=rows.frame.index[plan.scored])
    notes = caveats.defined_by_sample(study)
    return assess(study, rule, constants, level, plan.describe(), earlier=notes), table
