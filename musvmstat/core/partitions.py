"""Ways to divide the whole covariate space into regions: Dumpert's (R1).

Every point lies in exactly one cell. A region is a cell and, with overlap, a band around it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from musvmstat.core.arrays import Array
from musvmstat.core.quantities import Quantity, least, linear, quantity, when
from musvmstat.core.records import record
from musvmstat.core.sample import Sample
from musvmstat.core.scaling import Scaling
from musvmstat.core.written_row import WrittenRow

_LLOYD_STEPS = 4
_BLOCK_CELLS = 2**17  # distances that stay in the processor's cache
_FARTHEST = 1e100
_SAME_POINT = 1e-9
# A band ends just short of the row that measured it, so rounding cannot move that row's copies.
_SHORT = 1 - 1e-6
_ALMOST_ONE = np.nextafter(1.0, 0.0)


class Members(NamedTuple):
    """The rows of a sample that lie in one region."""

    rows: Array  # increasing positions
    closeness: Array  # exactly 1 in the cell, and falling to 0 across the band


@record("rule.partition.levels", "count")
@dataclass(frozen=True, eq=False)
class Levels:
    """A region for each level of a column. A level past `count` is in none of them."""

    count: int

    def members(self, sample: Sample) -> list[Members]:
        assert sample.cells is not None
        rows = np.flatnonzero((sample.cells >= 0) & (sample.cells < self.count))
        return _by_region(rows, sample.cells[rows], np.ones(len(rows)), self.count)

    def closeness(self, row: WrittenRow) -> list[Quantity]:
        """For `export`: the row's closeness to each region, which is 0 outside it."""
        assert row.cell is not None
        return [when(row.cell.equals(b), 1, 0) for b in range(self.count)]


@record("rule.partition.tree", "scaling", "column", "cut", "band")
@dataclass(frozen=True, eq=False)
class Tree:
    """Boxes, from cutting one covariate at a time. Nodes are in preorder; a leaf's column is -1."""

    scaling: Scaling
    column: Array
    cut: Array
    band: Array  # for each node, how far its lower and its upper child reach past the cut

    @classmethod
    def draw(cls, sample: Sample, count: int, overlap: float) -> "Tree":
        """Up to `count` boxes of about equally many rows, each grown by the share `overlap`."""
        scaling = Scaling.learn(sample.X, np.ones(len(sample)), centred=True)
        spill = (1 + overlap) ** (1 / max(1.0, np.log2(count))) - 1
        nodes, pending = [], [(scaling.apply(sample.X), count)]
        while pending:
            Z, leaves = pending.pop()
            if leaves == 1 or not np.ptp(Z, axis=0).any():
                nodes.append((-1, 0.0, (0.0, 0.0)))
                continue
            # Unlike the variance, this spread does not favour a rare dummy.
            column = int(np.abs(Z - np.median(Z, axis=0)).mean(axis=0).argmax())
            x = np.sort(Z[:, column])
            steps = np.flatnonzero(np.diff(x)) + 1
            k = steps[np.abs(steps - len(x) * (leaves // 2) / leaves).argmin()]
            cut = max((x[k - 1] + x[k]) / 2, np.nextafter(x[k - 1], np.inf))
            nodes.append((column, cut, _bands(x, k, cut, spill)))
            lower = int(np.clip(round(leaves * k / len(x)), 1, leaves - 1))
            below = Z[:, column] < cut
            pending += [(Z[~below], leaves - lower), (Z[below], lower)]
        return cls(scaling, *map(np.array, zip(*nodes, strict=True)))

    def members(self, sample: Sample) -> list[Members]:
        center, scale = self.scaling.center, self.scaling.scale
        found, pending = [], [Members(np.arange(len(sample)), np.ones(len(sample)))]
        for column, cut, (up, down) in zip(self.column, self.cut, self.band, strict=True):
            here = pending.pop()
            if column < 0:
                found.append(here)
                continue
            past = (sample.X[here.rows, column] - center[column]) / scale[column] - cut
            pending += [_side(here, past >= 0, -past, down), _side(here, past < 0, past, up)]
        return found

    def closeness(self, row: WrittenRow) -> list[Quantity]:
        z, found, pending = self.scaling.written(row.X), [], [quantity(1)]
        for column, cut, (up, down) in zip(self.column, self.cut, self.band, strict=True):
            here = pending.pop()
            if column < 0:
                found.append(here)
                continue
            past = z[column] - cut
            pending.append(here * when(past >= 0, 1, _written_fade(-past, down)))
            pending.append(here * when(past < 0, 1, _written_fade(past, up)))
        return found


def _bands(x: Array, k: int, cut: float, spill: float) -> tuple[float, float]:
    """How far x[:k] must reach up, and x[k:] down, for each to grow by the share `spill`."""
    if not spill:
        return 0.0, 0.0
    ranks = np.array([k - 0.5 + spill * k, k - 0.5 - spill * (len(x) - k)])
    upper, lower = np.interp(ranks, np.arange(len(x)), x)
    return _SHORT * max(upper - cut, 0.0), _SHORT * max(cut - lower, 0.0)


def _side(parent: Members, own: Array, past: Array, band: float) -> Members:
    kept = own | (past < band)
    closeness = parent.closeness[kept]
    closeness[~own[kept]] *= _fade(past[kept & ~own], band)
    return Members(parent.rows[kept], closeness)


def _fade(distance: Array, band: Array | float) -> Array:
    return np.minimum(1 - distance / band, _ALMOST_ONE)


def _written_fade(distance: Quantity, band: float) -> Quantity:
    return when(distance < band, 1 - distance / band, 0) if band else quantity(0)


@record("rule.partition.voronoi", "scaling", "centres", "band")
@dataclass(frozen=True, eq=False)
class Voronoi:
    """Cells of the points nearest to each centre, on standardized covariates.

    Region b also holds the points whose squared distance to its centre exceeds the least one by
    less than band[b].
    """

    scaling: Scaling
    centres: Array  # already scaled
    band: Array

    @classmethod
    def draw(cls, sample: Sample, count: int, overlap: float) -> "Voronoi":
        """A few steps of k-means from a tree's boxes, which keeps the cells about equally full."""
        tree = Tree.draw(sample, count, 0.0)
        Z, cells = tree.scaling.apply(sample.X), tree.members(sample)
        for _ in range(_LLOYD_STEPS):
            centres = np.array([Z[cell.rows].mean(axis=0) for cell in cells if len(cell.rows)])
            cells = cls(tree.scaling, centres, np.zeros(len(centres))).members(sample)
        sizes = np.array([len(cell.rows) for cell in cells])
        centres, sizes = centres[sizes > 0], sizes[sizes > 0]
        band = np.zeros(len(centres))
        if overlap:
            nearest = np.concatenate([D.min(axis=1) for _, D in _distances(Z, centres)])
            ranks = np.minimum(np.round((1 + overlap) * sizes).astype(int), len(Z) - 1)
            for b, (centre, rank) in enumerate(zip(centres, ranks, strict=True)):
                excess = Z @ (-2 * centre) + centre @ centre - nearest
                band[b] = _SHORT * max(np.partition(excess, rank)[rank], 0.0)
        return cls(tree.scaling, centres, band)

    def disclosed(self, X: Array) -> tuple[str, int]:
        """A centre is the mean of a cell's rows, and so the row itself in a cell of one."""
        Z = self.scaling.apply(X)
        gaps, nearest = KDTree(self.centres).query(Z, distance_upper_bound=_SAME_POINT)
        count = len(np.unique(nearest[np.isfinite(gaps)]))
        return "region centres that are the covariates of a training row", count

    def members(self, sample: Sample) -> list[Members]:
        Z = np.clip(self.scaling.apply(sample.X), -_FARTHEST, _FARTHEST)
        found = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
        for start, D in _distances(Z, self.centres):
            rows, home = np.arange(len(D)), D.argmin(axis=1)
            closeness = np.ones(len(D))
            if self.band.any():
                D -= D[rows, home][:, None]
                inside = np.less(D, self.band)
                inside[rows, home] = True
                rows, regions = np.divmod(np.flatnonzero(inside), len(self.band))
                away, home = regions != home[rows], regions
                closeness = np.ones(len(rows))
                closeness[away] = _fade(D[rows[away], regions[away]], self.band[regions[away]])
            found.append((start + rows, home, closeness))
        rows, regions, closeness = map(np.concatenate, zip(*found, strict=True))
        return _by_region(rows, regions, closeness, len(self.centres))

    def closeness(self, row: WrittenRow) -> list[Quantity]:
        z = self.scaling.written(row.X)
        D = [linear(-2 * centre, z) + centre @ centre for centre in self.centres]
        nearest = least(*D)
        home = least(*(when(d.equals(nearest), b, len(D)) for b, d in enumerate(D)))
        return [
            when(home.equals(b), 1, _written_fade(d - nearest, self.band[b]))
            for b, d in enumerate(D)
        ]


def _distances(Z: Array, centres: Array) -> Iterator[tuple[int, Array]]:
    """Blocks of |z - centre|^2 - |z|^2, each with its first row."""
    factor = np.vstack([-2 * centres.T, np.einsum("ij,ij->i", centres, centres)])
    step = _BLOCK_CELLS // max(factor.shape) + 1
    for start in range(0, len(Z), step):
        block = Z[start : start + step]
        yield start, np.column_stack([block, np.ones(len(block))]) @ factor


def _by_region(rows: Array, regions: Array, closeness: Array, count: int) -> list[Members]:
    order = np.argsort(regions, kind="stable")
    ends = np.cumsum(np.bincount(regions, minlength=count))[:-1]
    return [Members(rows[some], closeness[some]) for some in np.split(order, ends)]


Partition = Levels | Tree | Voronoi
