"""The generalization bounds, against the losses that need no theorem."""

import numpy as np
from matplotlib.figure import Figure

from musvmstat.core.numerals import number
from musvmstat.inference.bounds import Bounds, explain_bounds
from musvmstat.output import style
from musvmstat.output.naming import Names
from musvmstat.output.plots.search_plot import Entry


def bounds(names: Names) -> Figure:
    return draw_bounds(explain_bounds(names.study))


def draw_bounds(found: Bounds) -> Figure:
    table, rows = found.table, np.arange(len(found.table))
    total = table["loss_bound"].to_numpy()
    figure, axes = style.new_axes(2.9)
    known = [value for value in (*table["ramp_loss"], found.constant_loss) if value > 0]
    left, right = min(*known, *total, found.largest_loss) / 2, max(*total, found.largest_loss) * 6
    axes.set(xscale="log", xlim=(left, right), ylim=(len(rows) - 0.4, -0.6))
    axes.set_yticks(rows, list(table.index))
    axes.grid(False, axis="y")
    axes.hlines(rows, np.maximum(table["ramp_loss"], left), total, color=style.SKY, lw=1.5)
    ramp = axes.plot(table["ramp_loss"], rows, "o", color=style.BLUE, mfc="white")[0]
    bound = axes.plot(total, rows, "o", color=style.BLUE)[0]
    for row, value in zip(rows, total, strict=True):
        look: style.Look = {"va": "center", "size": style.FONT_SIZE - 1, "color": style.INK}
        axes.annotate(number(value, 3), (value, row), (7, 0), textcoords="offset points", **look)
    vacuous = axes.axvspan(found.largest_loss, right, color=style.VERMILION, alpha=0.1, lw=0)
    entries: list[Entry] = [
        (bound, "Bound"),
        (ramp, "Its in-sample term"),
        (vacuous, "Vacuous: above the largest loss"),
    ]
    if found.constant_loss > 0:
        line = axes.axvline(found.constant_loss, color=style.GREY, lw=1.2, ls="--")
        entries.append((line, "Loss of the better constant action"))
    axes.set_xlabel("Mean loss per row (log scale)")
    style.log_ticks(axes.xaxis)
    style.legend(figure, entries, columns=2)
    return style.finished(figure)
