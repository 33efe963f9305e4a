"""Dumpert's composed predictor: f(x) = sum_b v_b(x) f_b(x)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from musvmstat.core.arrays import Array, row_blocks
from musvmstat.core.errors import InputError
from musvmstat.core.functions import UserFunction
from musvmstat.core.partitions import Members, Partition
from musvmstat.core.quantities import Quantity, UnwritableError, total, when
from musvmstat.core.records import record
from musvmstat.core.rules import Component, Link, Rule, Share
from musvmstat.core.sample import Sample
from musvmstat.core.written_row import WrittenRow

Scheme = Literal["smooth", "equal"] | tuple[float, ...] | UserFunction


@record("rule.blend", "partition", "rules", "elsewhere", weighting="scheme")
@dataclass(frozen=True, eq=False)
class Blend(Rule):
    partition: Partition
    scheme: Scheme
    rules: tuple[Rule, ...]  # one a region
    elsewhere: float  # the score at a level that training never saw

    @property
    def components(self) -> tuple[Component, ...]:
        return tuple(
            one._replace(region=b) for b, rule in enumerate(self.rules) for one in rule.components
        )

    @property
    def remainder(self) -> str:
        return "a blend of regional rules"

    @property
    def scale(self) -> Link | None:
        scales = {rule.scale for rule in self.rules}
        return scales.pop() if len(scales) == 1 else None

    def shares(self, sample: Sample) -> list[Share]:
        return weigh(self.scheme, self.partition.members(sample), sample)

    def cells(self, sample: Sample) -> Array:
        cells = np.full(len(sample), -1)
        for b, (rows, closeness) in enumerate(self.partition.members(sample)):
            cells[rows[closeness == 1]] = b
        return cells

    def written(self, row: WrittenRow) -> Quantity:
        if isinstance(self.scheme, UserFunction):
            raise UnwritableError(f"its blend, {self.scheme.name}(), is a Python function of yours")
        v = self.partition.closeness(row)
        if self.scheme != "smooth":
            theta = [1.0] * len(v) if self.scheme == "equal" else self.scheme
            v = [when(closeness > 0, t, 0) for closeness, t in zip(v, theta, strict=True)]
        v = [weight.named(f"weight of region {b}") for b, weight in enumerate(v, 1)]
        parts = zip(v, self.rules, strict=True)
        f = total(when(weight > 0, weight * rule.written(row), 0) for weight, rule in parts)
        weights = total(v).named("sum of weights")
        return when(weights > 0, f / weights, self.elsewhere)

    @classmethod
    def score_family(cls, rules: Sequence[Self], sample: Sample) -> Array:
        (blend,) = rules
        f, covered = np.zeros(len(sample)), np.zeros(len(sample), dtype=bool)
        for rule, (rows, v) in zip(blend.rules, blend.shares(sample), strict=True):
            if len(rows):
                f[rows] += v * rule.score(sample.take(rows))
                covered[rows] = True
        return np.where(covered, f, blend.elsewhere)[None]


def weigh(scheme: Scheme, members: Sequence[Members], sample: Sample) -> list[Share]:
    """Weights that sum to one, Dumpert's (W1), and vanish outside their region, his (W2)."""
    if isinstance(scheme, UserFunction):
        raw = _users_weights(scheme, members, sample.X)
    elif scheme == "smooth":
        raw = [region.closeness for region in members]
    else:
        theta = np.ones(len(members)) if scheme == "equal" else np.array(scheme) / max(scheme)
        if len(theta) != len(members):
            raise InputError(
                f"blend has {len(theta)} weights, but there are {len(members)} regions. "
                "Give one weight for each region."
            )
        raw = [np.full(len(region.rows), t) for region, t in zip(members, theta, strict=True)]
    sums = np.zeros(len(sample))
    for region, weights in zip(members, raw, strict=True):
        sums[region.rows] += weights
    shares = []
    for region, weights in zip(members, raw, strict=True):
        if not sums[region.rows].all():
            x = sample.X[region.rows[sums[region.rows].argmin()]]
            raise InputError(
                f"The blend gives no weight to any region that holds the point {x.tolist()}. "
                "Give a positive weight to at least one of them."
            )
        shares.append(Share(region.rows, weights / sums[region.rows]))
    return shares


def _users_weights(blend: UserFunction, members: Sequence[Members], X: Array) -> list[Array]:
    raw = [np.empty(len(region.rows)) for region in members]
    for block in row_blocks(len(X), len(members)):
        spans = [slice(*np.searchsorted(rows, [block.start, block.stop])) for rows, _ in members]
        closeness = np.zeros((len(X[block]), len(members)))
        for b, (region, span) in enumerate(zip(members, spans, strict=True)):
            closeness[region.rows[span] - block.start, b] = region.closeness[span]
        inside = closeness > 0
        weights = np.asarray(blend.function(X[block].copy(), closeness), dtype=float)
        if weights.shape != inside.shape:
            raise InputError(
                f"The blend returned shape {weights.shape}; blend(X, closeness) must return a "
                f"weight for each row and region, which is shape {inside.shape} here."
            )
        if not ((weights[inside] >= 0) & np.isfinite(weights[inside])).all():
            raise InputError(
                "The blend returned a negative, missing or infinite weight inside a region. "
                "Return finite weights of at least 0."
            )
        for b, (region, span) in enumerate(zip(members, spans, strict=True)):
            raw[b][span] = weights[region.rows[span] - block.start, b]
    return raw
