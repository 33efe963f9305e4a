"""Forward validation: score each block of rows by a rule that was learnt from those before it.

Each row's payoff is then unpredictable from the rules that came earlier, so the usual interval
holds for a tuned sign rule, where the one from cross-validation covers too rarely.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.parallel import Execution, generator, parallel_map
from musvmstat.core.sample import Sample
from musvmstat.inference.arguments import is_number
from musvmstat.inference.scored import constant_predictions
from musvmstat.inputs.rows import Rows
from musvmstat.learners.splits import FIRST_TRAINING_SHARE, TEST, TRAIN, forward_roles, pairs
from musvmstat.training.model import Spec, train

STEPS, STEPS_IN_TIME = 5, 10
_ORDER_STREAM = 101


@dataclass(frozen=True, eq=False)
class Schedule:
    """The order in which rows become known, and where each step starts to score them."""

    ranks: Array  # of each row's unit
    unit: str  # "row", "cluster", "period" or "fold"
    starts: Array
    horizon: int
    window: int | None

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        for j in range(len(self.starts)):
            roles = forward_roles(self.ranks, self.starts[j : j + 2], self.horizon, self.window)
            yield next(pairs(roles))

    @property
    def scored(self) -> Array:
        return self.ranks >= self.starts[0]

    def describe(self) -> str:
        order = {"period": "in time order", "fold": "by the given folds"}
        way = order.get(self.unit, f"on shuffled {self.unit}s")
        past = "all earlier rows"
        if self.window is not None:
            past = f"a rolling window of {self.window:,} {self.unit}{'s' * (self.window > 1)}"
        gap = f" whose outcomes were known (horizon {self.horizon})" if self.horizon > 1 else ""
        steps = f"{len(self.starts):,} step{'s' * (len(self.starts) > 1)}"
        return (
            f"Forward validation {way}: {self.scored.sum():,} rows were scored in {steps}, each "
            f"fitted and tuned anew on {past}{gap}."
        )


class Walk(NamedTuple):
    """One entry for each scored row, in the sample's order."""

    step: Array
    trained_on: Array  # a number of rows
    scores: Array
    predictions: Array
    constants: Array  # a column for each constant rule


def schedule(
    sample: Sample, seed: int, horizon: int, start: Any = None, step: Any = None, window: Any = None
) -> Schedule:
    """`start`, `step` and `window` count units; `start` may be a share of them instead."""
    ranks, unit = _order(sample, generator(seed, _ORDER_STREAM))
    times = np.unique(ranks)
    start = FIRST_TRAINING_SHARE if start is None else start
    if is_number(start) and 0 < start < 1:
        start = int(np.ceil(round(start * len(times), 9)))
    first = _count("start", start, f"{unit}s, or a share of them between 0 and 1")
    if first >= len(times):
        raise InputError(
            f"Forward validation would first train on {first:,} of the {len(times):,} {unit}s, "
            f"which leaves none to score. Use a smaller start, or more {unit}s."
        )
    if times[first] - horizon < times[0]:
        raise InputError(
            f"With horizon={horizon}, no outcome is known after the first {first:,} periods. "
            "Use a later start, or a shorter horizon."
        )
    if step is None:
        blocks = np.array_split(times[first:], STEPS_IN_TIME if unit == "period" else STEPS)
        starts = np.array([block[0] for block in blocks if len(block)])
    else:
        starts = times[first :: _count("step", step, f"{unit}s")]
    window = None if window is None else _count("window", window, f"{unit}s")
    return Schedule(ranks, unit, starts, horizon, window)


def walk(spec: Spec, rows: Rows, sample: Sample, plan: Schedule, execution: Execution) -> Walk:
    """Run every step of the plan. `sample` holds the same rows, encoded in any way."""
    results = parallel_map(
        _run_step,
        (
            (number, _restricted(spec, past), rows.take(past), rows.take(ahead))
            for number, (past, ahead) in enumerate(plan, start=1)
        ),
        count=len(plan.starts),
        execution=execution,
        workers=spec.estimator.workers(sample),
        label="Validating",
    )
    found: list[Walk] = []
    positions = []
    for (scores, predictions), (past, ahead) in zip(results, plan, strict=True):
        constants = constant_predictions(spec.target, sample.y[past], sample.weights[past])
        each = np.ones(len(ahead), dtype=int)
        numbers = each * (len(found) + 1), each * len(past)
        found.append(Walk(*numbers, scores, predictions, np.outer(each, constants)))
        positions.append(ahead)
    order = np.argsort(np.concatenate(positions))
    return Walk(*(np.concatenate(column)[order] for column in zip(*found, strict=True)))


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


def _restricted(spec: Spec, past: Array) -> Spec:
    """The user's folds tune a step if one of their splits lies within it, and ours otherwise."""
    spec = spec.take(past)
    if spec.folds is None or ((spec.folds == TRAIN).any(0) & (spec.folds == TEST).any(0)).any():
        return spec
    return replace(spec, folds=None, fold_names=())


def _order(sample: Sample, rng: np.random.Generator) -> tuple[Array, str]:
    """It never depends on an outcome: stratifying would make later rows predictable."""
    if sample.periods is not None:
        return sample.periods, "period"
    if sample.clusters is not None:
        return _shuffled(sample.clusters, rng), "cluster"
    if sample.folds is None:
        return rng.permutation(len(sample)), "row"
    # The user's folds may keep groups together, or look only backward: keep their blocks whole.
    tested = sample.folds == TEST
    first_test = np.where(tested.any(axis=1), tested.argmax(axis=1), -1)
    if tested.any(axis=1).all():
        return _shuffled(first_test, rng), "fold"
    return np.unique(first_test, return_inverse=True)[1], "fold"


def _shuffled(codes: Array, rng: np.random.Generator) -> Array:
    names, unit = np.unique(codes, return_inverse=True)
    return rng.permutation(len(names))[unit]


def _count(name: str, value: Any, what: str) -> int:
    if not (is_number(value) and value >= 1 and float(value).is_integer()):
        raise InputError(f"{name} must be a whole number of {what}; got {value!r:.60}.")
    return int(min(value, np.iinfo(np.int32).max))
