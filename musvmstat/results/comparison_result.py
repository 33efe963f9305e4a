"""The result of `compare`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from musvmstat.inference.comparison import Compared
from musvmstat.output import comparison_content
from musvmstat.output.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Rules scored on the same unseen rows. It prints, and shows in a notebook, like a summary."""

    _compared: Compared

    @property
    def table(self) -> pd.DataFrame:
        """A row a rule, the constant ones last. `difference` is from the baseline."""
        return self._compared.table.copy()

    @property
    def baseline(self) -> str:
        """The name of the rule that the others are set against."""
        return self._compared.baseline

    @property
    def nobs(self) -> int:
        """The number of rows that every rule was scored on."""
        return self._compared.nobs

    def plot(self) -> "Figure":
        """Each rule's difference from the baseline, with its interval."""
        return comparison_content.plot(self._compared)

    def as_text(self) -> str:
        """Plain text."""
        return self._summary().as_text()

    def as_html(self) -> str:
        """An HTML fragment with its own scoped style."""
        return self._summary().as_html()

    def as_latex(self) -> str:
        """A LaTeX fragment that needs only the booktabs package."""
        return self._summary().as_latex()

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()

    def _summary(self) -> Summary:
        return Summary(comparison_content.document(self._compared))
