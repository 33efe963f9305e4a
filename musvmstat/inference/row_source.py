"""The rows of a comparison with the frame that they came from, where other columns can be read."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.expressions.binding import Expression
from musvmstat.inputs import foresight, rescoring
from musvmstat.inputs.rows import Rows
from musvmstat.inputs.schema import Schema


@dataclass(frozen=True, eq=False)
class RowSource:
    """What is `given` is a column, an expression, a Series or an array. `subject` names it."""

    schema: Schema
    rows: Rows
    data: pd.DataFrame | None  # None where only the rows' own columns are kept, as in a loaded fit

    @property
    def frame(self) -> pd.DataFrame:
        return self.rows.frame if self.data is None else self.data

    def values(self, given: Any, subject: str) -> pd.Series:
        """A value for each of the rows, which is missing where an input is."""
        self._check_index(given, subject)
        return rescoring.values_on(self.schema, self.rows, self.data, given, subject)

    def numbers(self, given: Any, subject: str) -> Array:
        self._check_index(given, subject)
        return rescoring.numbers_on(self.schema, self.rows, self.data, given, subject)

    def foresees(self, given: Any) -> bool:
        """Whether it is an expression that reads the outcome or a later period."""
        if not isinstance(given, str):
            return False
        expression = self.expression(given)
        has_outcome = all(name in expression.reads for name in self.schema.response.reads)
        return has_outcome or foresight.reach(expression.tree) > 0

    def expression(self, text: str) -> Expression:
        return rescoring.expression_on(self.schema, self.rows, self.data, text)

    def _check_index(self, given: Any, subject: str) -> None:
        """Labels beyond the data's are refused too: after a reset index they match by accident."""
        index = self.rows.index
        if not isinstance(given, pd.Series) or given.index.equals(index):
            return
        if not (
            given.index.is_unique and len(given) == len(index) and index.isin(given.index).all()
        ):
            raise InputError(
                f"{subject} is a Series whose index does not match the data's: it has "
                f"{len(given):,} labels, and lacks {(~index.isin(given.index)).sum():,} of the "
                f"data's {len(index):,}. Select the same rows with .loc[data.index], or pass its "
                ".to_numpy() to match rows by position."
            )
