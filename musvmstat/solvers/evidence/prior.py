"""The parts that a kernel may have, and the hierarchical prior on their amplitudes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.learnt_basis import MAX_ORDER, Axis

Kind = Literal["linear", "trend", "smooth", "rough", "interaction", "diffuse", "index"]

# What a part is expected to add to the log-odds, as a standard deviation.
_TYPICAL: dict[Kind, float] = {
    "linear": 0.18,
    "trend": 0.2,
    "smooth": 0.1,
    "rough": 0.1,
    "interaction": 0.3,
    "index": 1.0,
    "diffuse": 0.3,
}
# Standard deviations of a log-amplitude: shared by a kind, shared by a term, and its own.
_KIND_SPREAD, _TERM_SPREAD, _OWN_SPREAD = 0.6, 0.7, 0.4
_POWER = 0.5
_SMOOTH_WIDTH = 2.5
_ROUGH_POWER = 1.0


@dataclass(frozen=True, eq=False)
class Block:
    """The features of one part of the kernel, and their variances at an amplitude of 1."""

    kind: Kind
    terms: tuple[int, ...]
    factors: Array
    variances: Array
    typical: float = 1.0


def first_waves(axes: Sequence[Axis]) -> Array:
    """The number of each axis's line in the table of waves."""
    return np.cumsum([1, *(axis.width for axis in axes)])[:-1]


def as_factors(numbers: Array) -> Array:
    """Features that are each one wave."""
    factors = np.zeros((len(numbers), MAX_ORDER), dtype=int)
    factors[:, 0] = numbers
    return factors


def linear_blocks(axes: Sequence[Axis]) -> list[Block]:
    terms, lines = np.array([axis.term for axis in axes]), first_waves(axes)
    blocks = []
    for term in np.unique(terms):
        numbers = lines[terms == term]
        variances = np.full(len(numbers), 1.0 if len(numbers) == 1 else 0.5)
        blocks.append(Block("linear", (int(term),), as_factors(numbers), variances))
    return blocks


def curve_blocks(axis: Axis, line: int, squares: Array) -> list[Block]:
    """A smooth and a rough part on the same waves. `squares` has every wave's mean square."""
    k = np.arange(1, axis.width)
    spectra: dict[Kind, Array] = {
        "trend": (k % 2) / k**4,
        "smooth": np.exp(-0.5 * (k / _SMOOTH_WIDTH) ** 2),
        "rough": 1 / (k**2 + _ROUGH_POWER**2),
    }
    return [
        Block(kind, (axis.term,), as_factors(line + k), spectrum / (spectrum @ squares[line + k]))
        for kind, spectrum in spectra.items()
    ]


def log_amplitude_prior(blocks: Sequence[Block]) -> tuple[Array, Array]:
    """The mean and the covariance of the blocks' log-amplitudes, which are jointly normal."""
    kinds = np.array([block.kind for block in blocks])
    terms = np.array([block.terms[0] if len(block.terms) == 1 else np.nan for block in blocks])
    covariance = _KIND_SPREAD**2 * (kinds[:, None] == kinds)
    covariance += _TERM_SPREAD**2 * (terms[:, None] == terms)
    covariance += _OWN_SPREAD**2 * np.eye(len(blocks))
    mean = np.log([_TYPICAL[block.kind] * block.typical for block in blocks])
    additive = np.isin(kinds, ("linear", "trend", "smooth", "rough"))
    mean[additive] -= _POWER * np.log(max(1, (kinds == "linear").sum()) / 8)
    return mean, covariance
