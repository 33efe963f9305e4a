"""The tables that a summary and a report share. A fit with no use for one gets none."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from musvmstat.estimators.likelihood import Likelihood
from musvmstat.output import numbers
from musvmstat.output.content import Block, Table, Text, Values, joined, markup
from musvmstat.output.naming import Names, level_name, parameter
from musvmstat.training.study import Study
from musvmstat.views import measures
from musvmstat.views.coefficients import CUTOFF, LOGIT_CUTOFF, has_params, parametric_part
from musvmstat.views.region_table import region_table

_ROUNDING = 1e-9


def coefficients(study: Study, most: int) -> Iterator[Block]:
    values = parametric_part(study)
    if len(values):
        shown = largest(study, values, most)
        pairs = list(zip(shown.index, coefficient_cells(shown), strict=True))
        yield Values(pairs, coefficient_caption(study), coefficient_note(study, values, shown))


def coefficient_cells(values: pd.Series) -> list[str]:
    """With the same decimals, unless that would leave the smallest fewer than two digits."""
    sizes = values[values != 0].abs()
    if len(sizes) and sizes.min() < 1e-3 * sizes.max():
        return [numbers.number(value) for value in values]
    return numbers.column(values, 5)


def largest(study: Study, values: pd.Series, most: int) -> pd.Series:
    """The terms that move the score most, in the formula's order. Rounding error becomes 0."""
    sizes = measures.effects(study, measures.spreads(study)).abs()
    values = values.mask((sizes > 0) & (sizes < _ROUNDING * sizes.max()), 0.0)
    sizes = sizes.mask(sizes.isna() | (sizes.index == CUTOFF), np.inf)
    return values[values.index.isin(sizes.nlargest(most).index)]


def coefficient_caption(study: Study) -> str:
    if has_params(study):
        return "Coefficients"
    if study.is_localized or (study.anchor is not None and not measures.moved_parts(study)):
        return "Coefficients of the anchor"
    return "Coefficients beside the kernel expansion"


def coefficient_note(study: Study, values: pd.Series, shown: pd.Series) -> Text:
    parts: list[Text] = []
    if len(shown) < len(values):
        template = "These {some} of the {all} terms move the score most; `tidy()` has all."
        parts.append(markup(template, some=len(shown), all=len(values)))
    if CUTOFF in values.index:
        parts.append(
            markup("(cutoff) multiplies $-c(x)$, where $c(x)$ is the break-even probability.")
        )
    if LOGIT_CUTOFF in values.index:
        parts.append(markup("(logit cutoff) multiplies $-\\log(c/(1 - c))$."))
    if isinstance(study.spec.estimator, Likelihood):
        parts.append(markup("They give the index. The score is that minus the index of $c(x)$."))
    elif not measures.is_machine(study):
        parts.append("Many other coefficients would make the same decisions in this sample.")
    return joined(" ", parts)


def penalties(study: Study) -> Iterator[Block]:
    found = study.model.learnt.penalties
    if found is None:
        return
    cells = numbers.column([*found.utility, *found.penalty, *(found.utility - found.penalty)])
    count = len(found.candidates)
    rows = [
        [f"{setting['degree']:g}", *cells[j::count], "chosen" * (j == found.chosen)]
        for j, setting in enumerate(found.candidates)
    ]
    yield Table(
        ["Degree", "In-sample utility", "Penalty", "Difference", ""],
        rows,
        "lrrrl",
        caption=f"Su's choice of the degree (maximal discrepancy, {found.draws} simulations)",
    )


def regions(names: Names, most: int) -> Iterator[Block]:
    if not names.study.is_localized:
        return
    table = region_table(names.study)
    shown = table.iloc[np.sort(np.argsort(-table["rows"].to_numpy(), kind="stable")[:most])]
    columns: list[tuple[Text, list[str]]] = [
        ("Region", [level_name(label) for label in shown.index]),
        ("Rows", [f"{count:,}" for count in shown["rows"]]),
    ]
    if "action_rate" in shown:
        rates = [numbers.percent(rate) for rate in shown["action_rate"]]
        columns.append((("Given ", names.action_text(1)), rates))
    for name in ("mu", "tau", "degree"):
        if name in shown:
            columns.append((parameter(name), [numbers.number(v, 3) for v in shown[name]]))
    if measures.has_margins(names.study):
        columns.append(("Support vectors", [f"{count:,}" for count in shown["n_support"]]))
    align = "l" + "r" * (len(columns) - 1)
    if shown["fallback"].any():
        columns.append(("Fallback", list(shown["fallback"])))
        align += "l"
    caption = "Regions" if len(table) <= most else f"The {most} largest of {len(table):,} regions"
    header, cells = zip(*columns, strict=True)
    note = (
        markup(r"Where $\mu$ is inf, the logit's rule stands.")
        if np.inf in set(shown["mu"])
        else ""
    )
    yield Table(header, list(zip(*cells, strict=True)), align, caption=caption, note=note)
