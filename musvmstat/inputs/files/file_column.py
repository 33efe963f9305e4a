"""A column of a text or Excel file, before it has a type."""

from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from musvmstat.core.arrays import Array
from musvmstat.core.errors import warn


class StoredNumber(str):
    """A cell that Excel stores as a number, in Python's spelling. Its point is never in doubt."""


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: pa.ChunkedArray  # trimmed text; null where missing
    rows: Array  # each cell's row in the file, counted as an editor or a spreadsheet shows it
    stored: Array  # which cells were a StoredNumber

    @property
    def count(self) -> int:
        return len(self.cells) - self.cells.null_count

    def head(self, n: int) -> "Column":
        return Column(self.name, self.cells[:n], self.rows[:n], self.stored[:n])

    def without(self, markers: list[str]) -> "Column":
        is_marker = pc.is_in(self.cells, pa.array(markers))
        return replace(self, cells=pc.if_else(is_marker, None, self.cells))

    def matches(self, pattern: str) -> pa.ChunkedArray:
        return pc.match_substring_regex(self.cells, f"^(?:{pattern})$")

    def count_of(self, pattern: str) -> int:
        return pc.sum(self.matches(pattern), min_count=0).as_py()

    def first(self, where: pa.ChunkedArray) -> str:
        """The first cell at which `where` holds, as a message shows it."""
        position = pc.index(where, True).as_py()
        return f"{self.cells[position].as_py()[:40]!r} in row {self.rows[position]}"

    def warn_of_strays(self, strays: pa.ChunkedArray, kind: str) -> None:
        others = pc.sum(strays).as_py() - 1
        warn(
            f"Column {self.name!r} looks like {kind}s but is read as text, because of "
            f"{self.first(strays)}{f' and {others:,} more' if others else ''}. List what means a "
            "missing value in missing=, rows that are not data in drop=, or the column in text=."
        )
