"""What acting on the best-ranked share of the rows earns out of sample."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from musvmstat.core.numerals import percent
from musvmstat.core.sample import Sample
from musvmstat.inference.budget import budget_curve
from musvmstat.output import style
from musvmstat.output.naming import Names
from musvmstat.output.plots.search_plot import Entry


def budget(names: Names, unseen: Sample | None = None) -> Figure:
    names.study.require("actions", 'plot("budget")')
    names.study.require("cutoff", 'plot("budget")')
    share, utility, se, unconstrained = budget_curve(names.study, unseen)
    figure, axes = style.new_axes()
    (ranked,) = axes.plot(share, utility, color=style.BLUE, lw=2)
    (blind,) = axes.plot([0, 1], utility[[0, -1]], color=style.GREY, lw=1.2, ls="--")
    stop = axes.axvline(unconstrained, color=style.VERMILION, lw=1, ls=":")
    entries: list[Entry] = [
        (ranked, "Rows ranked by expected gain"),
        (blind, "Rows taken at random"),
        (stop, f"Expected gain reaches 0, at {percent(unconstrained)}"),
    ]
    if np.isfinite(se).all():
        look: style.Look = {"color": style.BLUE, "alpha": 0.15, "lw": 0}
        band = axes.fill_between(share, utility - 2 * se, utility + 2 * se, **look)
        entries.insert(1, (band, "Two standard errors of the gain"))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(
        xlim=(0, 1),
        xlabel=f'Share of the rows given "{style.shortened(names.action(1))}"',
        ylabel="Utility per row, out of sample",
    )
    style.legend(figure, entries, columns=2)
    return style.finished(figure)
