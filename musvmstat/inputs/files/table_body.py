"""Which rows below a header are the table: those that agree with their columns' types.

Units above the rows, and notes or other tables below them, have text where the table has numbers
or dates, or have another width.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, pairwise, tee

from musvmstat.core.errors import InputError, warn
from musvmstat.expressions.columns import listing
from musvmstat.inputs.files.read_options import ReadOptions

Row = tuple[int, list[str]]  # the row's number in the file, and its cells

_KINDS = re.compile(
    r"(?P<date>(\d\d?|\d{4})[/. -](\d\d?|[A-Za-z]{3,})[/. -]\d\d+([ T].*)?|\d\d?[A-Za-z]{3}\d{4}"
    r"|\d{4}[ :-]?[mMqQ]\d\d?)"
    r"|(?P<number>\W*\d[\W\d]*([eE][+-]?\d+)?)|(?P<blank>[^\w%$€£]*)|(?P<text>.*)",
    re.DOTALL,
)


def extent(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next((j for j in range(len(cells), 0, -1) if cells[j - 1].strip()), 0)


class TableBody:
    def __init__(self, header: Row, head: list[Row], options: ReadOptions, padded: bool) -> None:
        self.header_row, self.header = header
        self.names = [" ".join(cell.split()) for cell in self.header[: extent(self.header)]]
        self.options, self.padded, self.markers = options, padded, set(options.markers())
        self.rest: list[Row] = []  # what `rows` found below the table
        gaps = (i for i, (a, b) in enumerate(pairwise(head), 1) if i > 1 and b[0] > a[0] + 1)
        sample = [cells for _, cells in head[: next(gaps, None)]]
        self.types = {}  # of the columns of numbers or dates, by position
        for j in range(len(self.names)):
            kinds = Counter(self._kind(cells[j]) for cells in sample if j < len(cells))
            if (kind := max("text", "number", "date", key=kinds.__getitem__)) != "text":
                self.types[j] = kind
        self.sample = [cells for cells in sample if self._is_record(cells)]
        self.sparsest = min(map(_filled, self.sample), default=0)

    def rows(self, rows: Iterator[Row]) -> Iterator[Row]:
        """The rows of the table, from all those of the file."""
        rows = (row for row in rows if row[0] > self.header_row)
        guessing, nrows = self.options.drop is None, self.options.nrows
        rows = self._without_units(rows) if guessing else rows
        if nrows is not None:
            rows, ahead = tee(rows)
            if len(taken := list(islice((x for x in ahead if extent(x[1])), nrows))) == nrows:
                return iter(taken)
        if guessing and len(self.names) > 1:
            return self._until_end(rows)
        return (row for row in rows if extent(row[1]))

    def fitted(self, row: Row) -> list[str]:
        """The row's cells, one for each name."""
        (number, cells), width = row, len(self.names)
        if len(cells) == width:
            return cells
        if not self._fits(cells) and (len(cells) > 1 or self.options.drop is None):
            raise InputError(
                f"row {number} has {len(cells)} fields, but the header in row {self.header_row} "
                f"has {width}. Mend the row, or set sep=, skip=, nrows= or drop=."
            )
        return cells[:width] + [""] * (width - len(cells))

    def _without_units(self, rows: Iterator[Row]) -> Iterator[Row]:
        for number, cells in (row for row in rows if extent(row[1])):
            agree, clash = self._votes(cells)
            is_caption = re.fullmatch(r".*\w:", cells[0].strip()) and self._is_prose(cells, 1)
            if not self._fits(cells) or not (is_caption or (clash > bool(cells[0]) and not agree)):
                return chain([(number, cells)], rows)
            warn(f"Row {number} is left out as units or codes. Set drop={number} to confirm it.")
        return rows

    def _until_end(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Hold back each doubtful row, until a sure one shows that the table goes on."""
        held: list[Row] = []
        doubtful: list[int] = []
        end, apart = None, False  # where in `held` notes begin; whether a blank line came before
        for row in rows:
            cells = row[1]
            if not any(map(str.strip, cells)):
                apart = True
            elif cells == self.header or (apart and self._is_header(cells, titled=bool(held))):
                end = len(held) if end is None else end
                held += [row, *(row for row in rows if extent(row[1]))]
            elif self._is_record(cells) and (not apart or self._is_full(cells)):
                if held:
                    doubtful += [] if end is None else [held[end][0]]
                    yield from held
                yield row
                held, end, apart = [], None, False
            else:
                if end is None and self._is_note(cells, apart):
                    end = len(held)
                held.append(row)
        yield from held[:end]
        self.rest = [] if end is None else held[end:]
        doubtful += [
            n for n, cells in held[:end] if apart and end is None and not self._is_full(cells)
        ]
        if doubtful:
            warn(
                f"Rows that may be headings or notes are kept as data: {listing(doubtful)}. End "
                "the table with nrows=, or list the rows to leave out in drop=."
            )

    def _kind(self, cell: str) -> str | None:
        match = _KINDS.fullmatch(cell := cell.strip())
        return match.lastgroup if match and cell not in self.markers else "blank"

    def _votes(self, cells: list[str]) -> tuple[int, int]:
        """How many cells agree with a column of numbers or dates, and how many clash with it."""
        pairs = [(self._kind(cells[j]), kind) for j, kind in self.types.items() if j < len(cells)]
        return sum(a == b for a, b in pairs), sum(a not in (b, "blank") for a, b in pairs)

    def _fits(self, cells: list[str]) -> bool:
        width = len(self.names)
        return extent(cells) <= width and (self.padded or len(cells) >= width)

    def _is_record(self, cells: list[str]) -> bool:
        if len(cells) != len(self.names) and not self._fits(cells):
            return False
        for j, kind in self.types.items():
            if j < len(cells) and self._kind(cells[j]) == kind:
                return True
        return not self.types and _filled(cells) > 1

    def _is_full(self, cells: list[str]) -> bool:
        agree, clash = self._votes(cells)
        return (agree > clash or not clash) and _filled(cells) >= self.sparsest

    def _is_header(self, cells: list[str], titled: bool) -> bool:
        agree, clash = self._votes(cells)
        repeats_name = cells[0] != "" and cells[0] == self.header[0]
        are_names = not agree and 1 < _filled(cells) == len(set(cells) - {""})
        return repeats_name or (are_names and clash > (0 if titled else 1))

    def _is_note(self, cells: list[str], apart: bool) -> bool:
        agree, clash = self._votes(cells)
        if cells[0].strip() in self.options.levels.get(self.names[0], ()):
            return False
        if apart and clash >= agree and (clash > 0 or _filled(cells) < self.sparsest):
            return True
        alone = _filled(cells) == 1 and not agree and (clash > 0 or not self._fits(cells))
        return alone or ((apart or not agree) and self._is_prose(cells))

    def _is_prose(self, cells: list[str], start: int = 0) -> bool:
        """Whether the first cell has more words than its column's labels, or a mark of a note."""
        j, cell = next((j, cell) for j, cell in enumerate(cells) if cell.strip())
        labels = [row[j] for row in self.sample[start:] if j < len(row)]
        marks = set(cell) & set(":*=©") - set("".join(labels))
        is_long = len(cell.split()) > 1 + max((len(x.split()) for x in labels), default=99)
        return self._kind(cell) == "text" and (bool(marks) or is_long)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
