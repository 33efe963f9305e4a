"""A finished fit with its rows: what inference, output and storage work from."""

import os
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.blend import Blend, Share
from musvmstat.core.errors import InputError, NotApplicableError
from musvmstat.core.parallel import Execution, one_blas_thread
from musvmstat.core.rules import Corrected, Expansion, Rule, Threshold
from musvmstat.core.sample import Sample
from musvmstat.core.targets import Decision
from musvmstat.estimators.estimator import Setting
from musvmstat.estimators.likelihood import Likelihood
from musvmstat.estimators.machine import Machine
from musvmstat.inputs.frames import as_frame
from musvmstat.inputs.rows import Rows
from musvmstat.inputs.schema import Schema
from musvmstat.learners.localized import LearntByRegion, Region
from musvmstat.learners.protocol import HeldOut, Tuning
from musvmstat.learners.tuned import cross_validate
from musvmstat.training.model import Model, Spec


@dataclass(frozen=True, eq=False)
class Call:
    """A public function's name and its arguments but the data, in forms that can be saved."""

    function: str
    arguments: dict[str, Any]
    explicit: tuple[str, ...]  # the arguments that differ from their defaults
    versions: dict[str, str]  # of the packages that made the fit


@dataclass(frozen=True)
class Unsaved:
    """Stands in a `Call` for an argument that belongs to one data set, such as an array."""

    description: str

    def __repr__(self) -> str:
        return f"<{self.description}>"


class Part(NamedTuple):
    """One solved problem: the whole fit, or one of its regions."""

    positions: Array  # of its rows in the study's sample
    sample: Sample  # those rows, with the anchor's score as their offset
    rule: Expansion  # without the anchor
    setting: Setting

    def scores(self) -> Array:
        own = self.rule.score(self.sample)
        return own if self.sample.offset is None else own + self.sample.offset


@dataclass(frozen=True, eq=False)
class Study:
    spec: Spec
    model: Model
    rows: Rows
    call: Call

    def __reduce__(self) -> tuple[Any, ...]:
        # Without the cached properties, which can be many times larger.
        return Study, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def schema(self) -> Schema:
        return self.spec.schema

    @property
    def tuning(self) -> Tuning | None:
        return self.model.learnt.tuning

    @property
    def execution(self) -> Execution:
        return Execution(self.call.arguments["n_jobs"], self.call.arguments["progress"])

    @property
    def is_decision(self) -> bool:
        return isinstance(self.spec.target, Decision)

    @property
    def anchor(self) -> Rule | None:
        return self.model.rule.anchor if isinstance(self.model.rule, Corrected) else None

    @property
    def own_rule(self) -> Rule:
        """The rule without its anchor; for a logit, its index."""
        return _without_anchor(self.model.rule)

    @property
    def is_localized(self) -> bool:
        return isinstance(self.model.learnt, LearntByRegion)

    @property
    def regions(self) -> tuple[Region, ...]:
        learnt = self.model.learnt
        return learnt.regions if isinstance(learnt, LearntByRegion) else ()

    @property
    def set_aside(self) -> Array:
        """The positions of the rows that drew the regions, and were not fitted to."""
        learnt = self.model.learnt
        return learnt.set_aside if isinstance(learnt, LearntByRegion) else np.empty(0, int)

    @property
    def region_labels(self) -> pd.Index:
        """One for each of `parts`: the levels that define the regions, or numbers from 1."""
        count = len(self.regions) or 1
        return pd.Index(self.schema.by_levels[:count] or range(1, count + 1), name="region")

    def as_arguments(self, setting: Setting) -> Setting:
        """Without the parameters that the fit's function lacks, such as a quantile's rho."""
        return {name: value for name, value in setting.items() if name in self.call.arguments}

    def shares(self, sample: Sample) -> list[Share]:
        """The rows of `sample` that each of `parts` has a say in, and its weights."""
        if isinstance(self.own_rule, Blend):
            return self.own_rule.shares(sample)
        return [Share(np.arange(len(sample)), np.ones(len(sample)))]

    def only_part(self, member: str) -> Part:
        if len(self.parts) > 1:
            raise self.refuse(member, "each region solves a problem of its own; see `regions`")
        return self.parts[0]

    def refuse(self, member: str, reason: str) -> NotApplicableError:
        return NotApplicableError(
            f"`{member}` does not apply to this {self.call.function} fit: {reason}."
        )

    def machine(self, member: str) -> Machine:
        """The support vector machine behind the fit, which `member` needs."""
        if not isinstance(self.spec.estimator, Machine):
            raise self.refuse(member, "it is not a support vector machine")
        return self.spec.estimator

    def require_decision(self, member: str) -> None:
        if not self.is_decision:
            raise self.refuse(member, "it predicts a quantile, not an action")

    def read(self, data: Any, *, outcome: bool, weights: Any = None) -> tuple[Rows, Sample]:
        """The complete rows of a frame or a file, and their arrays. None is the training data."""
        if data is None:
            return self.rows, self.sample
        rows = self.schema.read(
            load_frame(data, self.schema.types), outcome=outcome, weights=weights
        )
        if outcome and not len(rows):
            raise InputError("The new data has no complete row to score.")
        return rows, self.model.encoder.encode(rows)

    @cached_property
    def sample(self) -> Sample:
        return self.spec.sample(self.model.encoder, self.rows)

    @cached_property
    def scores(self) -> Array:
        return self.model.rule.score(self.sample)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        if not isinstance(self.own_rule, Blend):
            return (self._whole(self.model.rule, self.model.learnt.setting),)
        return tuple(
            Part(region.positions, self._offset_sample.take(region.positions), rule, region.setting)
            for region, rule in zip(self.regions, self.own_rule.rules, strict=True)
        )

    @cached_property
    def path(self) -> tuple[Part, ...]:
        """Every candidate of the search, fitted on all rows."""
        assert self.tuning is not None
        settings = self.tuning.candidates
        with one_blas_thread():
            rules = self.spec.learner.inner.path(self.sample, settings, final=True)
        return tuple(map(self._whole, rules, settings))

    @cached_property
    def _offset_sample(self) -> Sample:
        if self.anchor is None:
            return self.sample
        return replace(self.sample, offset=self.anchor.score(self.sample))

    def _whole(self, rule: Rule, setting: Setting) -> Part:
        own = _without_anchor(rule)
        assert isinstance(own, Expansion)
        return Part(np.arange(len(self.rows)), self._offset_sample, own, setting)

    @cached_property
    def held_out(self) -> HeldOut:
        return self.spec.learner.held_out(
            self.sample, self.model.learnt, self.spec.seed, self.execution
        )

    @cached_property
    def held_out_logit(self) -> Array:
        """What a logit on the formula's terms, cut at c(x), earned on the same folds."""
        logit, sample = Likelihood(self.schema.has_intercept), self.sample
        payoffs, _ = cross_validate(
            logit,
            logit.grid(sample),
            [Decision().payoff],
            sample,
            self.held_out.roles,
            self.execution,
        )
        return payoffs[0, 0]


def _without_anchor(rule: Rule) -> Rule:
    if isinstance(rule, Corrected):
        return rule.correction
    return rule.index if isinstance(rule, Threshold) else rule


def load_frame(data: Any, types: Any = None) -> Any:
    """A pandas frame, from a frame, a dict, or a path that is read with a fit's `types`."""
    if isinstance(data, str | os.PathLike):
        from musvmstat.inputs.files import read_for_fit

        return read_for_fit(data, types or {})
    return as_frame(data)
