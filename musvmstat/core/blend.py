"""Dumpert's composed predictor: f(x) = sum_b v_b(x) f_b(x)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from musvmstat.core.arrays import Array, row_blocks
from musvmstat.core.errors import InputError
from musvmstat.core.functions import UserFunction
from musvmstat.core.partitions import Members, Partition
from musvmstat.core.records import record
from musvmstat.core.rules import Component, Link, Rule, Share
from musvmstat.core.sample import Sample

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
    total = np.zeros(len(sample))
    for region, weights in zip(members, raw, strict=True):
        total[region.rows] += weights
    shares = []
    for region, weights in zip(members, raw, strict=True):
        if not total[region.rows].all():
            x = sample.X[region.rows[total[region.rows].argmin()]]
            raise InputError(
                f"The blend gives no weight to any region that holds the point {x.tolist()}. "
                "Give a positive weight to at least one of them."
            )
        shares.append(Share(region.rows, weights / total[region.rows]))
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
