"""Cross-validation: score every candidate on held-out rows, choose one, and refit it on all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.description import Description
from musvmstat.core.errors import InputError
from musvmstat.core.limits import MAX_HELD_OUT
from musvmstat.core.parallel import Execution, parallel_map
from musvmstat.core.rules import score_all
from musvmstat.core.sample import Sample
from musvmstat.core.stages import showing_stages
from musvmstat.core.target import Target
from musvmstat.core.targets import Decision
from musvmstat.estimators.estimator import Estimator, Fitted, Setting
from musvmstat.learners.deviance import plain_deviances, row_deviances
from musvmstat.learners.picking import SMOOTH_TIE, Select, choose, summarize
from musvmstat.learners.protocol import HeldOut, Learnt, Tuning
from musvmstat.learners.splits import TEST, Splitter, pairs

Measure = Callable[[Array, Sample], Array]  # from scores to one value for each of them


@dataclass(frozen=True)
class Tuned:
    inner: Estimator
    target: Target
    splitter: Splitter
    select: Select = "best"
    by_accuracy: bool = False  # as Sun tunes the L1- and L2-SVM
    nested: bool = False  # hold each split out of the choice too, in the held-out payoffs

    @property
    def estimator(self) -> Estimator:
        return self.inner

    def describe(self, learnt: Learnt, names: Sequence[str]) -> Description:
        inner = self.inner.describe(Fitted(learnt.rule, learnt.setting, names))
        if learnt.tuning is None:
            return inner
        return replace(inner, optimism=("these folds also tuned it", *inner.optimism))

    def learn(self, sample: Sample, seed: int, execution: Execution) -> Learnt:
        candidates = self.inner.grid(sample)
        tuning = self._tune(sample, candidates, seed, execution) if len(candidates) > 1 else None
        setting = candidates[tuning.chosen if tuning else 0]
        with showing_stages(execution):
            (rule,) = self.inner.path(sample, [setting], final=True)
        return Learnt(rule, setting, tuning)

    def held_out(self, sample: Sample, learnt: Learnt, seed: int, execution: Execution) -> HeldOut:
        return (learnt.tuning or self._tune(sample, [learnt.setting], seed, execution)).held_out

    def _deviances(self, scores: Array, sample: Sample) -> Array:
        if self.inner.link:
            return plain_deviances(scores, sample)
        return row_deviances(scores, sample, self.target)

    def _tune(
        self, sample: Sample, candidates: list[Setting], seed: int, execution: Execution
    ) -> Tuning:
        if len(candidates) * len(sample) > MAX_HELD_OUT:
            raise InputError(
                f"{len(candidates):,} candidates on {len(sample):,} rows are past the limit of "
                f"{MAX_HELD_OUT:,} for their product. Try fewer values."
            )
        roles = self.splitter.roles(sample, seed)
        measures: list[Measure] = [self.target.payoff]
        if self.by_accuracy:
            measures.append(Decision("equal").payoff)
        if self.select == "deviance":
            measures.append(_score_itself)
        payoffs, uncertified = cross_validate(
            self.inner, candidates, measures, sample, roles, execution
        )
        deviances = self._deviances(payoffs[-1], sample) if self.select == "deviance" else None
        criterion, size = self.target.criterion(payoffs[1 if self.by_accuracy else 0])
        incumbent = self.inner.is_incumbent(candidates[0])
        pick = partial(choose, select=self.select, incumbent=incumbent, slack=SMOOTH_TIE * size)
        choice = pick(criterion, deviances, sample)
        held_out = payoffs[0, choice.chosen].copy()
        if self.nested and len(candidates) > 1:
            for _, test in pairs(roles):
                others = criterion.copy()
                others[:, test] = np.nan
                if not np.isnan(others[0]).all():
                    held_out[test] = payoffs[0, pick(others, deviances, sample).chosen, test]
        return Tuning(
            tuple(candidates),
            *summarize(payoffs[0], sample),
            summarize(criterion, sample)[0] if self.by_accuracy else None,
            None if deviances is None else summarize(deviances, sample)[0],
            *choice,
            self.select,
            HeldOut(roles, held_out),
            uncertified,
        )


def cross_validate(
    estimator: Estimator,
    candidates: Sequence[Setting],
    measures: Sequence[Measure],
    sample: Sample,
    roles: Array,
    execution: Execution,
) -> tuple[Array, int]:
    """Held-out values by measure, candidate and row, and how many fits missed their tolerance.

    A row that several splits hold out gets their average, and one that none does gets NaN.
    """
    results = parallel_map(
        partial(_score_fold, estimator, candidates, measures),
        (sample.split(train, test) for train, test in pairs(roles)),
        count=roles.shape[1],
        execution=execution,
        workers=estimator.workers(sample),
        label="Cross-validating",
    )
    total, uncertified = np.zeros((len(measures), len(candidates), len(sample))), 0
    for (payoffs, missed), (_, test) in zip(results, pairs(roles), strict=True):
        total[..., test] += payoffs
        uncertified += missed
    times = (roles == TEST).sum(axis=1)
    total /= np.where(times > 0, times, np.nan)
    return total, uncertified


def _score_fold(
    estimator: Estimator,
    candidates: Sequence[Setting],
    measures: Sequence[Measure],
    fold: tuple[Sample, Sample],
) -> tuple[Array, int]:
    train, test = fold
    rules = estimator.path(train, candidates, final=False)
    scores = score_all(rules, test)
    if test.offset is not None:
        scores += test.offset
    missed = sum(not one.rule.certificate.converged for rule in rules for one in rule.components)
    return np.array([measure(scores, test) for measure in measures]), missed


def _score_itself(scores: Array, sample: Sample) -> Array:
    return scores
