"""A logit's coefficients with their standard errors and marginal effects, and its likelihood."""

from collections.abc import Iterator

import pandas as pd

from musvmstat.core import numerals
from musvmstat.output.content import Block, Facts, Note, Table, Text, joined
from musvmstat.output.naming import Names
from musvmstat.views.logit_tables import LogitTables

_HEADER = ["Term", "Estimate", "Std. error", "p-value", "Estimate", "Std. error"]
_READING = (
    "A marginal effect is the mean change in the probability for one unit of the term, with the "
    "other terms held."
)


def blocks(names: Names, logit: LogitTables, shown: pd.Series, note: Text) -> Iterator[Block]:
    """`shown` has the coefficients to list, and `note` says how to read them."""
    table = logit.tidy().reindex(shown.index)
    has_effect = table.index.isin(logit.marginal_effects().index)
    columns = [
        [names.coefficient(term) for term in shown.index],
        _cells(shown),
        _cells(table["se"]),
        [numerals.p_value(p) for p in table["p_value"]],
        _cells(table["marginal_effect"], 3).where(has_effect, ""),
        _cells(table["marginal_se"], 3).where(has_effect, ""),
    ]
    yield Table(
        _HEADER,
        list(zip(*columns, strict=True)),
        groups=[("", 1), ("Coefficient", 3), ("Marginal effect", 2)],
        caption="Coefficients",
        note=joined(" ", [logit.kind_of_errors(), _READING, note]),
    )
    yield Facts([("Log-likelihood", _likelihood(logit))])
    yield from (Note(caveat.text, caveat.warning) for caveat in logit.caveats())


def _cells(values: pd.Series, digits: int = 4) -> pd.Series:
    # Each term has its own units, so common decimals would hide the small ones.
    return values.map(lambda value: numerals.number(value, digits))


def _likelihood(logit: LogitTables) -> str:
    found = {name: numerals.fixed(value, 1) for name, value in logit.figures().items()}
    pseudo = numerals.fixed(logit.figures()["prsquared"], 3)
    return (
        f"{found['llf']} (intercept alone {found['llnull']}); pseudo R-squared {pseudo}; "
        f"AIC {found['aic']}"
    )
