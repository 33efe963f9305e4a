"""Forward validation: score each block of rows by a rule that was learnt from those before it.

Each row's payoff is then unpredictable from the rules that came earlier, so the usual interval
holds for a tuned sign rule, where the one from cross-validation covers too rarely.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.parallel import Workers, generator, parallel_map
from musvmstat.core.sample import Sample
from musvmstat.inference.schedules import Schedule
from musvmstat.inference.scored import constant_predictions
from musvmstat.inputs.rows import Rows
from musvmstat.learners.splits import TEST, TRAIN
from musvmstat.training.model import Spec, train
from musvmstat.training.study import Study

_SEED_STREAM = 103
# Tuned steps times rows, from which worker processes repay their start.
_WORK_FOR_PROCESSES = 20_000


class Walk(NamedTuple):
    """An entry for each scored row: ordering after ordering, each in the sample's order."""

    positions: Array  # in the sample that was walked
    ordering: Array  # numbered from 0
    step: Array  # numbered from 1
    trained_on: Array  # a number of rows
    scores: Array
    predictions: Array
    constants: Array  # a column for each constant rule

    def scored(self, sample: Sample) -> Sample:
        """The walked sample's rows, one for each entry, marked so that errors allow for repeats."""
        taken = sample.take(self.positions)
        if not self.ordering.any():
            return taken
        return replace(taken, orderings=self.ordering, cases=self.positions)


def times_of(study: Study, positions: Array) -> pd.Series | None:
    """The time column of some of the fit's rows, if it has one."""
    name = study.schema.time
    return None if name is None else study.rows.frame[name].iloc[positions]


def walk(study: Study, positions: Array, sample: Sample, plans: Sequence[Schedule]) -> Walk:
    """Relearn the fit at each step of each plan.

    The plans order the fit's rows at `positions`. `sample` holds those rows, encoded in any way.
    """
    spec, rows = study.spec.take(positions), study.rows.take(positions)
    count = sum(len(plan.starts) for plan in plans)
    results = parallel_map(
        _run_step,
        (
            (step, _step_spec(spec, past, plan.number), rows.take(past), rows.take(ahead))
            for plan in plans
            for step, (past, ahead) in enumerate(plan, start=1)
        ),
        count=count,
        execution=study.execution,
        workers=_workers(study, sample, plans),
        label="Validating",
    )
    steps = iter(list(results))
    walks = [_assemble(spec, sample, plan, list(islice(steps, len(plan.starts)))) for plan in plans]
    return _joined(walks)


def _assemble(spec: Spec, sample: Sample, plan: Schedule, steps: list[tuple[Array, Array]]) -> Walk:
    blocks: list[Walk] = []
    for (scores, predictions), (past, ahead) in zip(steps, plan, strict=True):
        constants = constant_predictions(spec.target, sample.y[past], sample.weights[past])
        each = np.ones(len(ahead), dtype=int)
        numbers = each * plan.number, each * (len(blocks) + 1), each * len(past)
        blocks.append(Walk(ahead, *numbers, scores, predictions, np.outer(each, constants)))
    joined = _joined(blocks)
    order = np.argsort(joined.positions)
    return Walk(*(column[order] for column in joined))


def _joined(walks: Sequence[Walk]) -> Walk:
    return Walk(*(np.concatenate(column) for column in zip(*walks, strict=True)))


def _workers(study: Study, sample: Sample, plans: Sequence[Schedule]) -> Workers:
    """Steps too small to gain from threads still gain from processes, if there are many."""
    workers = study.spec.estimator.workers(sample)
    work = len(sample) * sum(len(plan.starts) for plan in plans)
    is_long = len(plans) > 1 and study.tuning is not None and work >= _WORK_FOR_PROCESSES
    return "processes" if workers == "none" and is_long else workers


def _run_step(task: tuple[int, Spec, Rows, Rows]) -> tuple[Array, Array]:
    number, spec, past, ahead = task
    try:
        if not len(past):
            raise InputError("Its window holds no complete row.")
        model = train(spec, past)
        sample = model.encoder.encode(ahead)
    except InputError as error:
        raise InputError(
            f"Step {number} of forward validation, with {len(past):,} training rows, failed. "
            f"{error} A later start or a longer window gives it more rows."
        ) from None
    scores = model.rule.score(sample)
    return scores, spec.target.predict(scores, sample)


def _step_spec(spec: Spec, past: Array, ordering: int) -> Spec:
    """The recipe for one step. Each later ordering has a seed of its own, to average that out too.

    The user's folds tune a step if one of their splits lies within it, and ours otherwise.
    """
    spec = spec.take(past)
    if ordering:
        spec = replace(spec, seed=int(generator(spec.seed, _SEED_STREAM, ordering).integers(2**31)))
    if spec.folds is None or ((spec.folds == TRAIN).any(0) & (spec.folds == TEST).any(0)).any():
        return spec
    return replace(spec, folds=None, fold_names=())
