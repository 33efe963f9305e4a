"""Rows that take some covariates from one case and the rest from another."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.sample import Sample
from musvmstat.inputs.encoder import Encoder
from musvmstat.inputs.schema import Schema


def covariate_names(schema: Schema) -> tuple[str, ...]:
    """The user's columns that the score reads, apart from those that only the payoffs do."""
    by = () if schema.by is None else (schema.by,)
    return tuple(dict.fromkeys([*schema.raw_columns(schema.covariates), *by]))


@dataclass(frozen=True, eq=False)
class Pool:
    """Cases to mix. A case's parts are its covariates, in order, and then its payoffs."""

    encoder: Encoder
    frame: pd.DataFrame
    sample: Sample

    def __len__(self) -> int:
        return len(self.sample)

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        return covariate_names(self.encoder.schema)

    @property
    def part_count(self) -> int:
        return len(self.covariates) + 1

    def take(self, positions: Array | slice) -> "Pool":
        return Pool(self.encoder, self.frame.iloc[positions], self.sample.take(positions))

    def mix(self, own: Array, donors: "Pool", donor: Array, keeps: Array) -> Sample:
        """Row i is case `donor[i]`, but for the parts in `keeps[i]`, which are case `own[i]`'s."""
        ours, theirs, schema = self.sample, donors.sample, self.encoder.schema

        def part(mine: Array | None, other: Array | None, kept: Array) -> Array | None:
            if mine is None or other is None:
                return None
            return np.where(kept, mine[own], other[donor])

        sources = [[self.covariates.index(name) for name in s] for s in self.encoder.sources]
        X = np.where(keeps[:, [(s or [0])[0] for s in sources]], ours.X[own], theirs.X[donor])
        if joint := [column for column, s in enumerate(sources) if len(s) > 1]:
            # A term that is undefined for a mixture, as log(x - z) may be, is shared equally.
            for column in joint:
                share = keeps[:, sources[column]].mean(axis=1)
                X[:, column] = share * ours.X[own, column] + (1 - share) * theirs.X[donor, column]
            with suppress(InputError):
                X[:, joint] = self._encoded(own, donors, donor, keeps)[:, joint]
        payoffs, cells = part(ours.payoffs, theirs.payoffs, keeps[:, -1:]), None
        if schema.by is not None:
            cells = part(ours.cells, theirs.cells, keeps[:, self.covariates.index(schema.by)])
        return Sample(X, ours.y[own], ours.weights[own], payoffs, cells=cells, groups=ours.groups)

    def _encoded(self, own: Array, donors: "Pool", donor: Array, keeps: Array) -> Array:
        schema, columns = self.encoder.schema, {}
        for name in schema.predictors:
            source, positions = schema.raw_columns([name])[0], own
            if source in self.covariates:
                kept = keeps[:, self.covariates.index(source)]
                positions = np.where(kept, own, len(self) + donor)
            columns[name] = pd.concat([self.frame[name], donors.frame[name]]).array.take(positions)
        rows = schema.from_prepared(pd.DataFrame(columns))
        if len(rows) < len(own):
            raise InputError("A mixture of two rows has no value for a term.")
        return self.encoder.encode(rows).X
