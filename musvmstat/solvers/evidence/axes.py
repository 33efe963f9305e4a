"""Axes for a sample's columns: their scale, and where their waves rise and fall."""

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.learnt_basis import Axis

_KNOTS = 33
_TAIL = 0.005  # values beyond this share of the rows, at either end, stretch no axis
_RANK = 2 / 3  # the weight of a value's rank in its place, beside that of its size
_CONSTANT = 1e-13  # a spread this small beside the mean is rounding error
_NONE = np.empty(0)


def covariate_axes(X: Array, share: Array, groups: Array, waves: int) -> list[Axis]:
    """An axis for each column that varies, and one for each factor's reference level."""
    axes = []
    for term in np.unique(groups):
        columns = np.flatnonzero(groups == term)
        found = [
            make_axis(X, share, term, np.array([column]), np.ones(1), waves) for column in columns
        ]
        levels = [axis for axis in found if axis is not None]
        if len(levels) > 1 and not any(len(axis.knots) for axis in levels):
            levels += _reference_level(X, share, levels)
        axes += levels
    return axes


def make_axis(
    X: Array, share: Array, term: int, columns: Array, weights: Array, waves: int
) -> Axis | None:
    """The axis along X[:, columns] @ weights, or None if that is constant. `share` sums to 1."""
    u = X[:, columns] @ weights
    values, codes = np.unique(u, return_inverse=True)
    span, mass = values[-1] - values[0], np.bincount(codes, share)
    if span <= _CONSTANT * np.abs(values).max():
        return None
    centre = float(mass @ values)
    if len(values) == 2:
        # A rare level is not magnified: the prior is about the difference that it makes.
        return Axis(int(term), columns, weights, centre, span / 2, _NONE, _NONE, _NONE)
    scale = span * np.sqrt(mass @ ((values - centre) / span) ** 2)
    knots, positions = _warp(values, mass, max(_KNOTS, 2 * waves + 1))
    count = min(waves, len(values) - 1)
    raw = Axis(int(term), columns, weights, centre, scale, knots, positions, np.zeros(count))
    means = raw.waves(values)[1:] @ mass
    return Axis(int(term), columns, weights, centre, scale, knots, positions, means)


def _warp(values: Array, mass: Array, count: int) -> tuple[Array, Array]:
    """Knots and their positions. A value's place mixes its rank and its size, which tames skew.

    Its position is an arc cosine of the place, so the waves are Chebyshev's polynomials in that.
    """
    rank = np.cumsum(mass) - mass / 2
    low, high = np.interp([_TAIL, 1 - _TAIL], rank, values)
    size = (np.clip(values, low, high) - low) / (high - low)
    t = _RANK * (rank - rank[0]) / (rank[-1] - rank[0]) + (1 - _RANK) * size
    t = np.arccos(1 - 2 * t / t[-1]) / np.pi
    if len(values) <= count:
        return values, t
    positions = np.linspace(0, 1, count)
    return np.interp(positions, t, values), positions


def _reference_level(X: Array, share: Array, levels: list[Axis]) -> list[Axis]:
    """The level that a factor's dummies leave out, so that the prior treats all levels alike."""
    columns = np.concatenate([axis.columns for axis in levels])
    dummies = X[:, columns]
    count = dummies.sum(axis=1)
    if not (np.isin(dummies, (0, 1)).all() and count.max() == 1 and count.min() == 0):
        return []
    axis = make_axis(X, share, levels[0].term, columns, -np.ones(len(columns)), 0)
    return [] if axis is None else [axis]
