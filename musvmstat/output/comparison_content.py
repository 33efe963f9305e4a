"""A comparison of rules as content, and as a plot."""

from typing import TYPE_CHECKING

import numpy as np

from musvmstat.core import numerals
from musvmstat.inference.comparison import Compared
from musvmstat.output.content import Block, Document, Note, Paragraph, Table, Text, joined, markup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ESTIMATES = ["difference", "se", "lower", "upper"]


def document(compared: Compared) -> Document:
    return Document("Comparison out of sample", blocks(compared))


def blocks(compared: Compared) -> list[Block]:
    notes = [Note(caveat.text, caveat.warning) for caveat in compared.caveats]
    return [Paragraph(compared.method), _table(compared), Paragraph(_verdict(compared)), *notes]


def caption(compared: Compared) -> Text:
    return markup(
        "Each rule's mean utility minus that of {baseline}, with a paired {level} interval. "
        "Where the interval crosses the line, these rows cannot tell the two apart.",
        baseline=_quoted(compared.baseline),
        level=_level(compared),
    )


def plot(compared: Compared) -> "Figure":
    from musvmstat.output import style

    table = compared.table
    figure, axes = style.new_axes(height=0.9 + 0.36 * len(table))
    axes.axvline(0, color=style.INK, linewidth=0.9)
    for row, (name, lead) in enumerate(table.iterrows()):
        colour = style.GREY if name in compared.constants else style.BLUE
        fill = "white" if name == compared.baseline else colour
        axes.plot([lead["lower"], lead["upper"]], [row, row], color=colour, linewidth=2)
        axes.plot(lead["difference"], row, "o", color=colour, markerfacecolor=fill)
    labels = [style.shortened(name) for name in table.index]
    labels[table.index.get_loc(compared.baseline)] += " (baseline)"
    axes.set_yticks(range(len(table)), labels, parse_math=False)
    axes.set_ylim(len(table) - 0.5, -0.5)
    axes.grid(visible=False, axis="y")
    axes.set_xlabel(f"Mean utility minus the baseline's, with {_level(compared)} interval")
    return style.finished(figure)


def _table(compared: Compared) -> Table:
    table = compared.table
    # One number of decimals, since all these columns are in the utility's units.
    estimates = np.reshape(numerals.column(table[_ESTIMATES].to_numpy().ravel()), (len(table), -1))
    estimates = np.where(table.index.to_numpy()[:, None] == compared.baseline, "", estimates)
    header = ["Rule", "Mean utility", "Estimate", "Std. error", "Lower", "Upper", "Differs"]
    columns = [table.index, numerals.column(table["mean_utility"]), *estimates.T.tolist()]
    columns.append([f"{count:,}" for count in table["disagreements"]])
    explained = "*Differs* counts the rows where a rule departs from the baseline, {baseline}. "
    if compared.is_decision:
        header.append("Rate")
        columns.append([numerals.percent(rate) for rate in table["action_rate"]])
        explained += "*Rate* is the share given the action {action}. "
    else:
        explained += "Utility is minus the pinball loss. "
    note = markup(
        explained + "Each {level} interval is paired, and holds for its own row alone.",
        baseline=_quoted(compared.baseline),
        action=_quoted(compared.action),
        level=_level(compared),
    )
    groups = [("", 2), ("Difference from the baseline", 4), ("", len(header) - 6)]
    return Table(header, list(zip(*columns, strict=True)), groups=groups, note=note)


def _verdict(compared: Compared) -> Text:
    others = compared.table.drop(index=compared.baseline)
    better, worse = others["lower"] > 0, others["upper"] < 0
    found = {"Earns more than": better, "Earns less than": worse}
    found["Not distinguished from"] = ~(better | worse)
    sentences = [
        f"{verdict} {_quoted(compared.baseline)}: {', '.join(map(_quoted, others.index[rows]))}."
        for verdict, rows in found.items()
        if rows.any()
    ]
    return joined(" ", sentences)


def _level(compared: Compared) -> str:
    return f"{100 * compared.level:g}%"


def _quoted(name: str) -> str:
    return f'"{name}"'
