"""Forward validation: score each block of rows by a rule that was learnt from those before it.

Each row's payoff is then unpredictable from the rules that came earlier, so the usual interval
holds for a tuned sign rule, where the one from cross-validation covers too rarely.
"""

import hashlib
from collections.abc import Hashable, Sequence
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
    weights: Array  # the sample's, unless they hold a statistic, which each step relearns

    def take(self, entries: Array) -> "Walk":
        return Walk(*(column[entries] for column in self))

    def scored(self, sample: Sample) -> Sample:
        """The walked sample's rows, one for each entry, marked so that errors allow for repeats."""
        bare = replace(sample, X=sample.X[:, :0], groups=None)  # scoring needs no features
        taken = replace(bare.take(self.positions), weights=self.weights)
        if not self.ordering.any():
            return taken
        return replace(taken, orderings=self.ordering, cases=self.positions)


class _Step(NamedTuple):
    scores: Array
    predictions: Array
    weights: tuple[Array, Array] | None  # of its training and its scored rows, if it relearnt them


def times_of(study: Study, positions: Array) -> pd.Series | None:
    """The time column of some of the fit's rows, if it has one."""
    name = study.schema.time
    return None if name is None else study.rows.frame[name].iloc[positions]


def walkable(study: Study) -> Array:
    """The positions of the fit's rows that count, or may count at some step."""
    rows = study.rows
    if study.schema.reweighted(rows, rows) is rows:
        return np.flatnonzero(rows.weights)
    return np.arange(len(rows))


def walk(study: Study, positions: Array, sample: Sample, plans: Sequence[Schedule]) -> Walk:
    """Relearn the fit at each step of each plan, unless it has been relearnt there before.

    The plans order the fit's rows at `positions`. `sample` holds those rows, encoded in any way.
    """
    spec, rows = study.spec.take(positions), study.rows.take(positions)
    known: dict[Hashable, list[_Step]] = study.once("walks", dict)
    new = [plan for plan in plans if _key(plan, positions) not in known]
    if new:
        tasks = (
            (step, _step_spec(spec, past, plan.number), rows.take(past), rows.take(ahead))
            for plan in new
            for step, (past, ahead) in enumerate(plan, start=1)
        )
        results = parallel_map(
            _run_step,
            tasks,
            count=sum(len(plan.starts) for plan in new),
            execution=study.execution,
            workers=_workers(study, sample, new),
            label="Validating",
        )
        steps = iter(list(results))
        for plan in new:
            known[_key(plan, positions)] = list(islice(steps, len(plan.starts)))
    return _joined([_assemble(spec, sample, plan, known[_key(plan, positions)]) for plan in plans])


def _key(plan: Schedule, positions: Array) -> Hashable:
    arrays = np.concatenate([positions, plan.ranks, plan.starts], dtype=np.int64)
    return hashlib.sha256(arrays.tobytes()).digest(), plan.horizon, plan.window, plan.number


def _assemble(spec: Spec, sample: Sample, plan: Schedule, steps: list[_Step]) -> Walk:
    blocks: list[Walk] = []
    for step, (past, ahead) in zip(steps, plan, strict=True):
        old, new = step.weights or (sample.weights[past], sample.weights[ahead])
        constants = spec.target.baselines(sample.y[past], old)
        each = np.ones(len(ahead), dtype=int)
        numbers = each * plan.number, each * (len(blocks) + 1), each * np.count_nonzero(old)
        blocks.append(
            Walk(ahead, *numbers, step.scores, step.predictions, np.outer(each, constants), new)
        )
    joined = _joined(blocks)
    return joined.take(np.argsort(joined.positions))


def _joined(walks: Sequence[Walk]) -> Walk:
    return Walk(*(np.concatenate(column) for column in zip(*walks, strict=True)))


def _workers(study: Study, sample: Sample, plans: Sequence[Schedule]) -> Workers:
    """Steps too small to gain from threads still gain from processes, if there are many."""
    workers = study.estimator.workers(sample)
    work = len(sample) * sum(len(plan.starts) for plan in plans)
    is_long = len(plans) > 1 and study.tuning is not None and work >= _WORK_FOR_PROCESSES
    return "processes" if workers == "none" and is_long else workers


def _run_step(task: tuple[int, Spec, Rows, Rows]) -> _Step:
    number, spec, past, ahead = task
    try:
        if not len(past):
            raise InputError("Its window holds no complete row.")
        training, scored = (spec.schema.reweighted(rows, past) for rows in (past, ahead))
        model = train(spec, training)
        sample = model.encoder.encode(ahead)
    except InputError as error:
        raise InputError(
            f"Step {number} of forward validation, with {len(past):,} training rows, failed. "
            f"{error} A later start or a longer window gives it more rows."
        ) from None
    scores = model.rule.score(sample)
    weights = None if training is past else (training.weights, scored.weights)
    return _Step(scores, spec.target.predict(scores, sample), weights)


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
