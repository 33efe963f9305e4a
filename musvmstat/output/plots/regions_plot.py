"""The cells of a localized fit, along one or two covariates."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from musvmstat.core.arrays import Array
from musvmstat.output import style
from musvmstat.output.naming import Names, level_name
from musvmstat.output.plots.boundary import LINE_STEPS, PLANE_STEPS, boundaries, draw_thresholds
from musvmstat.output.plots.search_plot import Entry
from musvmstat.output.plots.slices import Covariates, Held, Slice, take_slice
from musvmstat.training.study import Study

_PIXELS = 360
_MOST_DESIGN_CELLS = 5_000_000
_MOST_LABELS = 40
_SMALLEST_LABELLED = 0.006  # of the picture


def regions(names: Names, covariates: Covariates = None, at: Held = None) -> Figure:
    study, member = names.study, 'plot("regions")'
    if not study.regions:
        raise study.refuse(member, "it has no regions; fit with regions=")
    cut = take_slice(study, covariates, at, 2, member)
    by = study.schema.by
    if covariates is None and by in cut.held and by not in cut.given:
        cut = take_slice(study, [cut.dimensions[0].name, by], at, 2, member)
    figure, axes = style.new_axes(4.7 if len(cut.dimensions) == 2 else 3.8)
    axes.grid(False)
    entries = _plane(axes, study, cut) if len(cut.dimensions) == 2 else _line(axes, study, cut)
    for dimension, side in zip(cut.dimensions, "xy", strict=False):
        dimension.label(axes, side, names)
    axes.set_title(cut.title(names))
    swatch = Patch(facecolor=_colours(np.zeros(1, int))[0], edgecolor=style.GREY)
    style.legend(figure, [(swatch, "A region's cell, without its overlap"), *entries])
    return style.finished(figure)


def _plane(axes: Axes, study: Study, cut: Slice) -> list[Entry]:
    pixels = min(_PIXELS, int(np.sqrt(_MOST_DESIGN_CELLS / max(1, study.sample.X.shape[1]))))
    (x, y), sample = cut.grid(pixels)
    _paint(axes, study, study.rule.cells(sample).reshape(pixels, -1), x, y)
    axes.plot(*cut.points()[1], "o", color=style.INK, ms=1.8, mew=0, alpha=0.3)
    if not study.offers("actions"):
        return []
    steps, sample = cut.grid(PLANE_STEPS)
    return boundaries(axes, steps, study.target.leads(study.rule.score(sample), sample))


def _line(axes: Axes, study: Study, cut: Slice) -> list[Entry]:
    (x,), sample = cut.grid(2 * LINE_STEPS)
    label = study.target.words.score_label
    scores = study.target.deciding(study.rule.score(sample), sample)
    curve = axes.plot(x, scores, color=style.INK, lw=1.8)[0]
    cutoffs = draw_thresholds(axes, x, study, sample)
    low, high = axes.get_ylim()
    cells = study.rule.cells(sample)[None]
    _paint(axes, study, cells, x, np.array([low, high + 0.1 * (high - low)]))
    axes.set_ylabel(label)
    return [(curve, label), *cutoffs]


def _paint(axes: Axes, study: Study, cells: Array, x: Array, y: Array) -> None:
    """An image, whose size does not grow with the number of regions."""
    image = _colours(cells)
    for axis in (0, 1):
        border = np.diff(cells, axis=axis, prepend=cells.take([0], axis)) != 0
        image[border] = to_rgb(style.GREY)
    axes.imshow(image, origin="lower", aspect="auto", extent=(x[0], x[-1], y[0], y[-1]))
    seen, counts = np.unique(cells[cells >= 0], return_counts=True)
    labels = study.region_labels
    for cell in (
        seen[counts >= _SMALLEST_LABELLED * cells.size] if len(seen) <= _MOST_LABELS else ()
    ):
        rows, columns = np.nonzero(cells == cell)
        height = y[rows].mean() if len(cells) > 1 else y[0] + 0.95 * (y[-1] - y[0])
        text = style.shortened(level_name(labels[cell]), 20)
        box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": "none", "alpha": 0.85}
        look = {"color": style.INK, "size": style.FONT_SIZE - 1, "ha": "center", "va": "center"}
        axes.text(x[columns].mean(), height, text, look, bbox=box)


def _colours(cells: Array) -> Array:
    palette = colormaps["Pastel1"]
    return 0.35 + 0.65 * palette((cells + 1) % palette.N)[..., :3]
