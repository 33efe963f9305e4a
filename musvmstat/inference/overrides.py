"""Payoffs and weights that score a rule's decisions in place of the fit's own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.sample import Sample
from musvmstat.inference.caveats import Caveat
from musvmstat.inference.forward import Walk
from musvmstat.inference.schedules import Schedule
from musvmstat.inputs.rescoring import payoffs_on, weights_on
from musvmstat.inputs.rows import Rows
from musvmstat.training.study import Study
from musvmstat.utility import as_utility


@dataclass(frozen=True, eq=False)
class Overrides:
    """The `utility=` and `weights=` of a call, read on the complete `rows` of a frame.

    A row for which either is unknown gets weight 0. Without either, samples pass unchanged.
    """

    study: Study
    rows: Rows
    data: pd.DataFrame | None  # the frame that `rows` came from; None if only they are kept
    utility: Any = None
    weights: Any = None

    def on(self, sample: Sample, at: Array | slice = slice(None)) -> Sample:
        """`sample`, which holds the rows at the positions `at`, as it is to be scored."""
        if self.utility is not None:
            sample = replace(sample, payoffs=np.nan_to_num(self._payoffs[at]))
        weights = sample.weights if self.weights is None else self._weights[at]
        return replace(sample, weights=np.where(self._unknown[at], 0.0, weights))

    def along(self, walk: Walk, plans: Sequence[Schedule], sample: Sample, at: Array) -> Sample:
        """`walk.scored(sample)` as it is to be scored. `sample` holds the rows at `at`.

        A statistic inside the weights is learnt, for each step, from that step's training rows.
        """
        scored = self.on(walk.scored(sample), at[walk.positions])
        if not isinstance(self.weights, str):
            return scored
        weights = scored.weights.copy()
        for plan in plans:
            for step, (past, _) in enumerate(plan, start=1):
                entries = (walk.ordering == plan.number) & (walk.step == step)
                weights[entries] = self._weights_from(at[past])[at[walk.positions[entries]]]
        unknown = self._unknown[at[walk.positions]] | np.isnan(weights)
        return replace(scored, weights=np.where(unknown, 0.0, weights))

    def caveats(self) -> Iterator[Caveat]:
        if count := np.count_nonzero(self._unknown):
            given = [name for name in ("utility", "weights") if getattr(self, name) is not None]
            yield Caveat(
                f"{count:,} of the {len(self.rows):,} complete rows lack a value that "
                f"{'= or '.join(given)}= needs, and were not scored."
            )
        if self.utility is not None:
            yield Caveat(
                "The rule decided by its own payoffs, and was scored by those of utility=.",
                warning=False,
            )

    @cached_property
    def _payoffs(self) -> Array:
        if not self.study.target.actions:
            kind = self.study.target.words.prediction
            raise InputError(f"utility= does not apply to a {kind} fit, which takes no action.")
        utility, own = as_utility(self.utility), self.study.action_names
        # Two actions are matched by position, so names in reverse would swap their payoffs.
        if len(own) == 2 and tuple(utility.actions or ()) == own[::-1]:
            raise InputError(f"utility= must list the actions in the fit's order, {own}.")
        return payoffs_on(self.study.schema, self.rows, self.data, utility)

    @cached_property
    def _weights(self) -> Array:
        return self._weights_from(None)

    def _weights_from(self, past: Array | None) -> Array:
        return weights_on(self.study.schema, self.rows, self.data, self.weights, past)

    @cached_property
    def _unknown(self) -> Array:
        unknown = np.zeros(len(self.rows), bool)
        if self.utility is not None:
            unknown |= np.isnan(self._payoffs).any(axis=1)
        if self.weights is not None:
            unknown |= np.isnan(self._weights)
        return unknown
