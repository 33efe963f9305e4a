"""Several rules scored on the same unseen rows: new ones, or those of forward validation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.sample import Sample
from musvmstat.core.target import Target
from musvmstat.inference import caveats, forward, holdout_checks, matching, outside_rules
from musvmstat.inference.assessment import describe_errors
from musvmstat.inference.caveats import Caveat
from musvmstat.inference.outside_rules import Decided
from musvmstat.inference.overrides import Overrides
from musvmstat.inference.row_source import RowSource
from musvmstat.inference.sampling import count_rows
from musvmstat.inference.schedules import Schedule, repeated, schedule
from musvmstat.inference.scored import Scored
from musvmstat.inputs.rows import Rows
from musvmstat.inputs.schema import Schema
from musvmstat.training.study import Study, load_frame

# How errors name the stand-in.
ARGUMENTS = "compare's arguments"


@dataclass(frozen=True, eq=False)
class Contest:
    """Its arrays have an entry for each scored row, once for each ordering that scored it."""

    rules: dict[str, Scored]  # as they were given, then the constant ones
    source: RowSource
    at: Array  # each entry's position among the source's rows
    action_names: tuple[str, ...]
    horizon: int
    seed: int
    is_shuffled: bool  # whether another seed would order the rows otherwise
    method: str  # sentences that say which rows were scored, and how errors are estimated
    caveats: tuple[Caveat, ...]

    @property
    def sample(self) -> Sample:
        return next(iter(self.rules.values())).sample

    @property
    def target(self) -> Target:
        return next(iter(self.rules.values())).target

    @property
    def repeats(self) -> int:
        orderings = self.sample.orderings
        return 1 if orderings is None else int(orderings.max()) + 1


class _Entries(NamedTuple):
    """What the fits did, before the rows that cannot be scored are taken out."""

    sample: Sample  # with the payoffs and weights that score
    at: Array
    fits: dict[str, Array]
    constants: Array  # a column a rule


@dataclass(frozen=True, eq=False)
class Entrants:
    """The rules to compare, and the payoffs and weights that score them in place of the fits'."""

    rules: Mapping[str, Any]  # a study, or an outside rule
    utility: Any = None
    weights: Any = None
    data: pd.DataFrame | None = None  # the frame of the first fit, for columns that it lacks
    # A fit of no covariates, which is not scored. It holds `outcome=`, `cluster=` and `time=`.
    stand_in: Study | None = None

    @cached_property
    def fits(self) -> dict[str, Study]:
        return {name: rule for name, rule in self.rules.items() if isinstance(rule, Study)}

    @cached_property
    def studies(self) -> dict[str, Study]:
        """Those that say which rows are complete, and how the rows depend on each other."""
        return self.fits if self.stand_in is None else {**self.fits, ARGUMENTS: self.stand_in}

    @property
    def first(self) -> Study:
        """The study whose outcome, actions and seed all share."""
        return next(iter(self.studies.values()))

    @property
    def horizon(self) -> int:
        return max(study.spec.horizon for study in self.studies.values())

    @property
    def constants(self) -> list[str]:
        return self.first.target.baseline_names(self.first.action_names)

    def score(self, newdata: Any, start: Any, step: Any, window: Any, repeats: Any) -> Contest:
        if newdata is None:
            return self._going_forward(start, step, window, repeats)
        if any(argument is not None for argument in (start, step, window)) or repeats != 1:
            raise InputError(
                "start, step, window and repeats shape forward validation; drop them or newdata."
            )
        return self._on_new_rows(newdata)

    def _on_new_rows(self, newdata: Any) -> Contest:
        """Score the fits as they are."""
        types = {k: v for study in self.studies.values() for k, v in study.schema.types.items()}
        frame, first = load_frame(newdata, types), self.first
        read = {
            name: study.read(frame, outcome=True, weights=self.weights)
            for name, study in self.studies.items()
        }
        rows = {name: each for name, (each, _) in read.items()}
        positions = matching.common_positions(rows)
        samples = {name: sample.take(positions[name]) for name, (_, sample) in read.items()}
        common, at = self._common(samples), next(iter(positions.values()))
        if not common.weights.any():
            raise InputError("Every complete row of the new data has weight 0: none can be scored.")
        source = RowSource(self._schema, next(iter(rows.values())), frame)
        overrides = Overrides(first, source.rows, frame, self.utility)
        notes = [*self._incomplete(frame, rows, len(at)), *_unknown_to(overrides)]
        for name, study in self.fits.items():
            notes += self._doubts(study, rows[name], samples[name], positions[name], common)
        constants = first.digest.baselines
        fits = {name: study.model.predict(samples[name]) for name, study in self.fits.items()}
        entries = _Entries(overrides.on(common, at), at, fits, np.tile(constants, (len(at), 1)))
        found = self._contest(entries, source, self._outside(source), notes)
        method = f"Scored on the same {len(found.sample):,}{' new' if self.fits else ''} rows."
        return replace(found, method=method + found.method)

    def _going_forward(self, start: Any, step: Any, window: Any, repeats: Any) -> Contest:
        """Relearn every fit on the same steps. Outside rules are taken as they are."""
        first, source = self.first, RowSource(self._schema, self.first.rows, self.data)
        outside = self._outside(source)
        positions, common, notes = self._walkable()
        at = next(iter(positions.values()))
        overrides = Overrides(first, first.rows, self.data, self.utility, self.weights)
        notes += holdout_checks.left_out_of_fit(first)
        notes += [*_unknown_to(overrides), *caveats.defined_by_sample(first)]
        times = (forward.times_of(self.studies[name], rows) for name, rows in positions.items())
        dates = next((each for each in times if each is not None), None)
        plan = schedule(common, first.spec.seed, self.horizon, start, step, window, dates)
        plans = repeated(plan, first.spec.seed, repeats)
        walks = {name: self._walk(name, positions[name], common, plans) for name in self.fits}
        weighing = walks[self._weighing]
        fits = {name: walk.predictions for name, walk in walks.items()}
        sample = overrides.along(weighing, plans, common, at)
        entries = _Entries(sample, at[weighing.positions], fits, weighing.constants)
        if outside:
            text = (
                "Rules that are not fits were taken as given. One that was learnt from these rows "
                "is flattered, since the fits never saw a row before they decided it."
            )
            notes.append(Caveat(text, warning=False))
        if len(plans) < repeats:
            text = "Time or the folds set one order for the rows, so none was repeated."
            notes.append(Caveat(text, warning=False))
        found = self._contest(entries, source, outside, notes)
        method = plan.describe(len(plans)) + found.method
        return replace(found, method=method, is_shuffled=plan.is_shuffled)

    @property
    def _schema(self) -> Schema:
        """The first study's, by which expressions are read. Lags follow any study's time."""
        own = self.first.schema
        timed = next((s.schema for s in self.studies.values() if s.schema.time is not None), own)
        return replace(own, time=timed.time, unit=timed.lag_unit, clock=timed.clock)

    @cached_property
    def _weighing(self) -> str:
        """The fit whose weights score all."""
        weighted = (name for name, study in self.fits.items() if study.digest.weighted)
        return next(weighted, next(iter(self.fits)))

    def _walkable(self) -> tuple[dict[str, Array], Sample, list[Caveat]]:
        """Where each study has the common rows that count, those rows, and a word on the rest."""
        positions = matching.common_positions({n: s.rows for n, s in self.studies.items()})
        shared, notes = len(positions[self._weighing]), []
        if shared < (most := max(len(study.rows) for study in self.fits.values())):
            text = (
                f"The fits share {shared:,} complete rows, of up to {most:,}; only those were used."
            )
            notes.append(Caveat(text))
        common = self._common({n: s.sample.take(positions[n]) for n, s in self.studies.items()})
        counted = np.isin(positions[self._weighing], forward.walkable(self.fits[self._weighing]))
        if not counted.any():
            raise InputError("Every row that the fits share has weight 0: none can be scored.")
        return {n: rows[counted] for n, rows in positions.items()}, common.take(counted), notes

    def _walk(self, name: str, at: Array, common: Sample, plans: list[Schedule]) -> forward.Walk:
        try:
            return forward.walk(self.fits[name], at, common, plans)
        except InputError as error:
            raise InputError(f'Cannot score "{name}". {error}') from None

    def _common(self, samples: Mapping[str, Sample]) -> Sample:
        common = matching.common_sample(samples, same_weights=self.weights is None)
        if self.utility is None:
            matching.check_payoffs({name: samples[name] for name in self.fits})
        return common

    def _outside(self, source: RowSource) -> dict[str, Decided]:
        cutting = None if self.fits else self.utility
        return {
            name: outside_rules.decide(name, rule, self.first, source, cutting)
            for name, rule in self.rules.items()
            if name not in self.fits
        }

    def _incomplete(
        self, frame: pd.DataFrame, rows: Mapping[str, Rows], common: int
    ) -> list[Caveat]:
        if common == len(frame):
            return []
        text = (
            f"{len(frame) - common:,} of the {len(frame):,} new rows have missing values and were "
            "not scored."
        )
        for name, study in self.fits.items():
            if count := holdout_checks.count_undecided(study, frame, rows[name]):
                text += f' {count:,} got no decision from "{name}".'
        return [Caveat(text)]

    def _doubts(
        self, study: Study, rows: Rows, own: Sample, at: Array, common: Sample
    ) -> list[Caveat]:
        """What is amiss with the new rows, compared with those that one fit has seen."""
        counted = common.weights > 0
        own, is_weighted = own.take(counted), bool(np.ptp(common.weights[counted]))
        times = None if rows.periods is None else rows.frame[study.schema.time].iloc[at[counted]]
        notes = [
            *caveats.seen_in_training(study, own),
            *caveats.design_lost(study, common, weighted=is_weighted or self.weights is not None),
            *holdout_checks.not_after_training(study, times),
        ]
        if self.weights is None and study.target.actions:
            notes += holdout_checks.weights_misapplied(study, own)
        return notes

    def _contest(
        self,
        entries: _Entries,
        source: RowSource,
        outside: Mapping[str, Decided],
        notes: list[Caveat],
    ) -> Contest:
        """Keep the entries that have a weight, and a decision from every rule."""
        sample, first = entries.sample, self.first
        predictions = entries.fits | {n: d.predictions[entries.at] for n, d in outside.items()}
        predictions |= dict(zip(self.constants, entries.constants.T, strict=True))
        counted = sample.weights > 0
        kept = counted.copy()
        for name, decided in outside.items():
            notes = [*notes, *decided.caveats]
            if (lacking := counted & np.isnan(predictions[name])).any():
                count = len(np.unique(entries.at[lacking]))
                text = (
                    f'The rule "{name}" has no value in {count:,} of the '
                    f"{count_rows(sample.take(counted)):,} rows, so no rule was scored on those."
                )
                notes.append(Caveat(text))
                kept &= ~lacking
        if not kept.any():
            raise InputError("No row has a payoff, a weight and a decision from every rule.")
        sample = replace(sample, X=np.empty((len(sample), 0)), groups=None).take(kept)
        rules = {
            name: Scored(first.target, sample, predictions[name][kept])
            for name in [*self.rules, *self.constants]
        }
        return Contest(
            rules=rules,
            source=source,
            at=entries.at[kept],
            action_names=first.action_names,
            horizon=self.horizon,
            seed=first.spec.seed,
            is_shuffled=False,
            method=describe_errors(sample),
            caveats=tuple(dict.fromkeys(notes)),
        )


def _unknown_to(overrides: Overrides) -> list[Caveat]:
    """The warning of rows that cannot be scored, without the note that speaks of a single rule."""
    return [caveat for caveat in overrides.caveats() if caveat.warning]
