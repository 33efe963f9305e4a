"""A column of a file, before it has a type."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from musvmstat.core.arrays import Array
from musvmstat.core.errors import warn


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: pa.ChunkedArray  # trimmed text; null where missing
    rows: Array  # each cell's row in the file, counted as an editor or a spreadsheet shows it

    @property
    def count(self) -> int:
        return len(self.cells) - self.cells.null_count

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
            f"{self.first(strays)}{f' and {others:,} more' if others else ''}. To use it as "
            f"{kind}s, mend the file, or list what means a missing value in missing=."
        )
