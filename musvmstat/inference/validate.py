"""What a way of fitting earns out of sample, when there are no new rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.sample import Sample
from musvmstat.inference import arguments, caveats, forward, groups, holdout_checks
from musvmstat.inference.assessment import (
    Assessment,
    assess,
    constant_names,
    largest_seed_effect,
    read_psi_max,
)
from musvmstat.inference.caveats import Caveat
from musvmstat.inference.guarantees import Martingale, declared_losses, utility_span
from musvmstat.inference.ledger import Ledger
from musvmstat.inference.overrides import Overrides
from musvmstat.inference.schedules import Schedule, repeated, schedule
from musvmstat.inference.scored import Scored, constant_rules
from musvmstat.inference.seed_effect import MOST_REPEATS, TOLERATED, enough_repeats
from musvmstat.training.study import Study


def validate(
    study: Study,
    level: float = 0.95,
    start: Any = None,
    step: int | None = None,
    window: int | None = None,
    decisions: bool = False,
    *,
    repeats: int = 1,
    psi_max: Any = None,
    by: Any = None,
    utility: Any = None,
    weights: Any = None,
    data: pd.DataFrame | None = None,
) -> pd.DataFrame:
    if not isinstance(decisions, bool | np.bool_):
        raise InputError(f"decisions must be True or False; got {decisions!r:.60}.")
    validation = Validation(study, start, step, window, utility, weights, data)
    if not decisions:
        found = validation.assess(level, repeats, psi_max, by)
        return found.announced()
    arguments.probability("level", level, 0.95)
    if psi_max is not None or by is not None:
        raise InputError("psi_max and by shape the table of intervals; drop them or decisions.")
    return validation.decisions(repeats)


@dataclass(frozen=True, eq=False)
class Validation:
    """Forward validation of one fit, with the arguments of `Fit.validate` that shape it."""

    study: Study
    start: Any = None
    step: Any = None
    window: Any = None
    utility: Any = None
    weights: Any = None
    data: pd.DataFrame | None = None  # the frame that was fitted, for columns that the fit lacks

    def assess(
        self, level: float = 0.95, repeats: Any = 1, psi_max: Any = None, by: Any = None
    ) -> Assessment:
        """The table of `validate`, with its caveats as values instead of warnings."""
        level = arguments.probability("level", level, 0.95)
        finite = self._martingale(psi_max)
        levels = groups.read_groups(self.study, self.study.rows, self.data, by)
        ledger, walk = self._run(repeats)
        notes = [*self._caveats(ledger, repeats, finite)]
        found = assess(ledger, level, self._first.describe(len(ledger.earlier)), finite, notes)
        if found.finite_sample:
            found = replace(found, caveats=(*found.caveats, _what_is_bounded(found)))
        if levels is not None:
            found = groups.by_group(found, levels.iloc[self._positions[walk.positions]], finite)
        found.table.attrs.update(nobs=found.nobs, repeats=found.repeats)
        return found

    def settle(
        self, level: float = 0.95, psi_max: Any = None, most: int | None = None
    ) -> Assessment:
        """`assess`, with as many orderings as the seed's effect calls for, up to `most`."""
        arguments.probability("level", level, 0.95)
        self._martingale(psi_max)  # bad arguments are refused before the long work
        repeats = 1
        if self._first.is_shuffled:
            repeats = enough_repeats(
                lambda count: largest_seed_effect(self._run(count)[0]), most or MOST_REPEATS
            )
        return self.assess(level, repeats, psi_max)

    def decisions(self, repeats: Any = 1) -> pd.DataFrame:
        """A row for each scored row, and for each ordering that scored it."""
        ledger, walk = self._run(repeats)
        rows = ledger.rows().drop(columns=["time", "gain"], errors="ignore")
        rows.insert(0, "n_train", walk.trained_on)
        rows.insert(0, "step", walk.step)
        if len(ledger.earlier) > 1:
            rows.insert(0, "repeat", walk.ordering + 1)
        return caveats.announce(rows, self._overrides.caveats())

    @cached_property
    def _positions(self) -> Array:
        return forward.walkable(self.study)

    @cached_property
    def _sample(self) -> Sample:
        return self.study.sample.take(self._positions)

    @cached_property
    def _overrides(self) -> Overrides:
        return Overrides(self.study, self.study.rows, self.data, self.utility, self.weights)

    @cached_property
    def _scoring_sample(self) -> Sample:
        """All the rows that are walked, with the payoffs and weights that score them."""
        sample = self._overrides.on(self._sample, self._positions)
        _require_weight(sample)
        return sample

    @cached_property
    def _first(self) -> Schedule:
        spec, times = self.study.spec, forward.times_of(self.study, self._positions)
        sizes = self.start, self.step, self.window
        return schedule(self._sample, spec.seed, spec.horizon, *sizes, times)

    def _run(self, repeats: Any) -> tuple[Ledger, forward.Walk]:
        study, target, whole = self.study, self.study.target, self._scoring_sample
        plans = repeated(self._first, study.spec.seed, repeats)
        walk = forward.walk(study, self._positions, self._sample, plans)
        sample = self._overrides.along(walk, plans, self._sample, self._positions)
        _require_weight(sample)
        counted = sample.weights > 0
        sample, walk = sample.take(counted), walk.take(counted)
        constants = constant_rules(target, sample, walk.constants)
        at, bare = self._positions[walk.positions], replace(whole, X=whole.X[:, :0], groups=None)
        ledger = Ledger(
            rule=Scored(target, sample, walk.predictions),
            constants=dict(zip(constant_names(study), constants, strict=True)),
            scores=walk.scores,
            labels=study.rows.frame.index[at],
            times=forward.times_of(study, at),
            earlier=tuple(bare.take(~plan.scored & (whole.weights > 0)) for plan in plans),
            covers=_rules_along(walk),
            own_payoffs=self.utility is None,
            own_folds=self._first.unit == "fold",
        )
        return ledger, walk

    def _martingale(self, psi_max: Any) -> Martingale | None:
        declared = read_psi_max(self.study, psi_max)
        if declared is None:
            return None
        target, whole = self.study.target, self._scoring_sample
        sample = whole.take(whole.weights > 0)
        limits = declared_losses(declared, target, sample)
        return Martingale(limits, utility_span(target, sample, limits))

    def _caveats(self, ledger: Ledger, repeats: int, finite: Martingale | None) -> Iterator[Caveat]:
        yield from holdout_checks.left_out_of_fit(self.study)
        yield from self._overrides.caveats()
        yield from caveats.defined_by_sample(self.study)
        if finite is not None and finite.span is None and not ledger.uncovered:
            yield Caveat(
                "Every action's payoff varies from row to row, so psi_max bounds their differences "
                "but not their level: mean_utility has the usual large-sample interval."
            )
        if not np.isnan(effect := largest_seed_effect(ledger)):
            text = f"Another seed would move the estimates by about {effect:.2f} standard errors."
            advice = " More repeats would lessen that." if effect > TOLERATED else ""
            yield Caveat(text + advice, warning=False)
        elif repeats > len(ledger.earlier):
            order = "Time sets" if self._first.unit == "period" else "The folds set"
            yield Caveat(f"{order} one order for the rows, so none was repeated.", warning=False)


def _what_is_bounded(found: Assessment) -> Caveat:
    return Caveat(
        f"The finite-sample bounds are for {found.ledger.covers}. With probability "
        f"{100 * found.level:g}%, its expected loss against the best action in hindsight is at "
        f"most {found.table.attrs['loss_bound']:.4g} a row. For the final rule, use evaluate.",
        warning=False,
    )


def _require_weight(sample: Sample) -> None:
    if not sample.weights.any():
        raise InputError("No row that forward validation would score has a payoff and a weight.")


def _rules_along(walk: forward.Walk) -> str:
    fewest, most = walk.trained_on.min(), walk.trained_on.max()
    sizes = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
    count = len(np.unique([walk.ordering, walk.step], axis=1).T)
    if count == 1:
        return f"the rule that forward validation fitted to {sizes} rows"
    return (
        f"a rule drawn at random from the {count:,} that forward validation fitted, to {sizes} "
        "rows each"
    )
