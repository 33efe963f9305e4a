"""The bounds on a rule's loss, beside its estimate and the losses that need no theorem."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from musvmstat.core.numerals import number
from musvmstat.inference.bounds import Bounds, explain_bounds
from musvmstat.inference.guarantees import Guarantee
from musvmstat.output import style
from musvmstat.output.content import plain
from musvmstat.output.naming import Names
from musvmstat.output.plots.search_plot import Entry

_ESTIMATE: style.Look = {"marker": "o", "ls": "", "color": style.BLUE, "mfc": "white"}
_BOUND: style.Look = {"marker": "o", "ls": "", "color": style.BLUE}
_CONSTANT: style.Look = {"marker": "s", "ls": "", "color": style.GREY}


class _Row(NamedTuple):
    label: str
    value: float
    estimate: float | None = None  # None for a constant action


def bounds(names: Names) -> Figure:
    return draw_bounds(names, None, explain_bounds(names.study))


def draw_bounds(names: Names, martingale: Guarantee | None, sun: Bounds | None) -> Figure:
    """The axis is linear as far as a bound can be of use, and logarithmic beyond."""
    rows: list[_Row] = []
    if martingale is not None:
        largest, losses = martingale.largest_loss, martingale.constant_losses.values()
        rows.append(_Row("Martingale bound", martingale.loss_bound, martingale.loss))
        rows += [_Row(plain(names.baseline(a)), loss) for a, loss in enumerate(losses)]
    else:
        assert sun is not None
        largest, rows = sun.largest_loss, [_Row("best constant action", sun.constant_loss)]
    best = min(row.value for row in rows if row.estimate is None)
    useful = 1.25 * max(row.value for row in rows) or 1.0
    if sun is not None:
        found = sun.table[["loss_bound", "ramp_loss"]].itertuples(name=None)
        rows += [_Row(*row) for row in found]
    figure, axes = style.new_axes(1.35 + 0.32 * len(rows))
    right = _scale(axes, useful, max(row.value for row in rows))
    axes.set_yticks(range(len(rows)), [style.shortened(row.label, 30) for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.grid(False, axis="y")
    for y, (_, value, estimate) in enumerate(rows):
        if estimate is not None:
            axes.hlines(y, estimate, value, color=style.SKY, lw=1.5, zorder=1)
            axes.plot(estimate, y, **_ESTIMATE)
        axes.plot(value, y, **(_CONSTANT if estimate is None else _BOUND))
        look: style.Look = {"va": "center", "size": style.FONT_SIZE - 1, "color": style.INK}
        axes.annotate(number(value, 3), (value, y), (7, 0), textcoords="offset points", **look)
    entries: list[Entry] = [
        (Line2D([], [], **_BOUND), "Bound"),
        (Line2D([], [], **_ESTIMATE), "The measured loss that it starts from"),
        (axes.axvline(best, color=style.GREY, lw=1, ls="--", zorder=0), "Best constant action"),
    ]
    if largest < right:
        vacuous = axes.axvspan(largest, right, color=style.VERMILION, alpha=0.1, lw=0)
        entries.append((vacuous, "Vacuous: above the largest loss"))
    style.legend(figure, entries, columns=2)
    return style.finished(figure)


def _scale(axes: Axes, useful: float, furthest: float) -> float:
    """Set the axis of losses, and return its right end."""
    if furthest <= useful:
        axes.set(xlim=(0, useful), xlabel="Mean loss per row")
        return useful
    decades = max(1.0, np.log10(furthest / useful))
    right = useful * 10 ** (1.35 * decades)
    axes.set_xscale("symlog", linthresh=useful, linscale=1.6 * decades)
    near = np.array(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, useful))
    powers = np.arange(np.ceil(np.log10(useful) + 0.25 * decades), np.log10(right))
    ticks = [*near[near <= useful], *10 ** powers[:: int(np.ceil(decades / 2.5))]]
    axes.set_xticks(ticks, [number(tick) for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.axvline(useful, color=style.GREY, lw=0.8, ls=":")
    axes.set(xlim=(0, right), xlabel="Mean loss per row (logarithmic beyond the dotted line)")
    return right
