"""Each file format, as rows of text or, where the format has types of its own, as a frame."""

import csv
import gzip
import io
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from musvmstat.core.errors import InputError, MusvmWarning, warn
from musvmstat.inputs.files.table import HEAD_ROWS, Row

MAX_TEXT_BYTES = 1_000_000_000

# Ties go to the earlier one: commas also occur inside numbers and prose.
_SEPARATORS = "\t;|,"
_HEAD_CHARACTERS = 1_000_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def text_rows(
    file: Path, sep: str | None, encoding: str | None, skip: int | None
) -> tuple[Iterator[Row], str]:
    """The rows of a delimited file, and its separator."""
    text = _text(file, encoding)
    if declared := re.match(r'"?sep=(.)"?\s*?[\r\n]', text):  # Excel's convention
        sep, skip = sep or declared[1], skip or 1
    sep = sep or _separator(text[:_HEAD_CHARACTERS], skip or 0)
    return _split(text, sep, skip or 0), sep


def _text(file: Path, encoding: str | None) -> str:
    from charset_normalizer import from_bytes

    zipped = file.suffix.lower() == ".gz"
    if not zipped:
        _check_size(file.stat().st_size)
    with _damage_reported("gzip"), gzip.open(file) if zipped else file.open("rb") as stream:
        content = stream.read(MAX_TEXT_BYTES + 1)
    _check_size(len(content))
    # A sample of one byte turns off the guess by language, which a table of numbers misleads.
    candidates = [encoding] if encoding else _ENCODINGS
    decoded = from_bytes(content, cp_isolation=candidates, steps=1, chunk_size=1, threshold=1)
    if not decoded:
        raise InputError(
            f"it is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
            'Name its encoding, as in encoding="cp1250".'
        )
    return _as_typed(str(decoded.best()))


def _as_typed(text: str) -> str:
    """Labels that look the same must be one category: compose accents, and use plain spaces."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_TEXT_BYTES:
        raise InputError(
            f"it holds more than the limit of {MAX_TEXT_BYTES:,} bytes of text. Use Parquet."
        )


def _split(text: str, sep: str, skip: int) -> Iterator[Row]:
    lines = islice(io.StringIO(text, newline=None), skip, None)
    # Strict, or a quote that is never closed would swallow the rest of the file.
    reader = csv.reader(
        (line.rstrip(" \n") + "\n" for line in lines),
        delimiter=sep,
        skipinitialspace=True,
        strict=True,
    )
    line = skip + 1
    try:
        for cells in reader:
            yield line, cells
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"row {line} cannot be split at {sep!r} ({error}). Look for a stray quotation mark "
            "there, or name the separator with sep=."
        ) from None


def _separator(head: str, skip: int) -> str:
    """The separator that splits the most rows into one and the same number of fields."""

    def agreement(sep: str) -> int:
        widths: Counter[int] = Counter()
        with suppress(InputError):
            for _, cells in islice(_split(head, sep, skip), HEAD_ROWS):
                widths[len(cells)] += len(cells) > 1
        return max(widths.values(), default=0)

    best = max(_SEPARATORS, key=agreement)
    if not agreement(best) and re.search(r"\d +-?[\d.]+(?!\S)", head):
        raise InputError(
            'spaces seem to separate its columns. If they do, set sep=" "; if it has only one '
            'column, set sep=",".'
        )
    return best


def excel_rows(file: Path, sheet: str | None, decimal: str | None, skip: int) -> Iterator[Row]:
    """The rows of a sheet, as text: a column often mixes numbers with numbers typed as text."""
    from openpyxl import load_workbook

    def text(value: object) -> str:
        if isinstance(value, float):
            return repr(value).replace(".", decimal or ".")
        return "" if value is None else _as_typed(str(value))

    with _damage_reported("Excel"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it drops
        with zipfile.ZipFile(file) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
        with closing(load_workbook(file, read_only=True, data_only=True)) as book:
            rows = _sheet(book, sheet).iter_rows(min_row=skip + 1, values_only=True)
            return enumerate([[text(value) for value in row] for row in rows], skip + 1)


def _sheet(book: Any, name: str | None) -> Any:
    def holds_table(sheet: Any) -> bool:
        head = islice(sheet.values, HEAD_ROWS)
        return sum(len(row) - row.count(None) > 1 for row in head) > 1

    sheets = {sheet.title: sheet for sheet in book.worksheets}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # some programs record too small a range
    if name is not None:
        if name not in sheets:
            raise InputError(f"it has no sheet {name!r}. Set sheet= to one of {list(sheets)}.")
        return sheets[name]
    tables = [title for title, sheet in sheets.items() if holds_table(sheet)] or list(sheets)
    if len(tables) > 1:
        raise InputError(f"it has several sheets. Set sheet= to one of {tables}.")
    return sheets[tables[0]]


def stata_frame(file: Path) -> pd.DataFrame:
    with _damage_reported("Stata"), np.errstate(over="ignore"):
        frame = pd.read_stata(file, convert_categoricals=False)
        for name, labelled in _stata_labels(file, list(frame)).items():
            if all(isinstance(level, str) for level in labelled.cat.categories):
                frame[name] = labelled
            elif named := [level for level in labelled.cat.categories if isinstance(level, str)]:
                warn(
                    f"Column {name!r} is read as numbers, since only some of its values have "
                    f"labels: {named[:5]}. Recode those that mean a missing value."
                )
    for name in frame.select_dtypes("float32"):
        # Through its shortest decimal form, so that 0.1 equals 0.1 here and in a text file.
        frame[name] = pa.array(frame[name]).cast(pa.string()).cast(pa.float64()).to_pandas()
    text = frame.select_dtypes(exclude=["number", "category", "datetime"])
    return frame.assign(**text.mask(text == ""))


def _stata_labels(file: Path, names: list[str]) -> dict[str, pd.Series]:
    """The labelled columns. pandas refuses all if one repeats a label, so halve to find it."""
    try:
        frame = pd.read_stata(file, columns=names, order_categoricals=False)
    except ValueError:
        if len(names) == 1:
            warn(f"Column {names[0]!r} is read as numbers, since two of its values share a label.")
            return {}
        half = len(names) // 2
        return _stata_labels(file, names[:half]) | _stata_labels(file, names[half:])
    return dict(frame.select_dtypes("category").items())


def parquet_frame(file: Path) -> pd.DataFrame:
    from pyarrow.parquet import read_table

    file.stat()  # pyarrow's error for an absent file gives no reason
    with _damage_reported("Parquet"):
        frame = read_table(file).to_pandas(date_as_object=False)
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(named) if named else frame


@contextmanager
def _damage_reported(kind: str) -> Iterator[None]:
    """These libraries meet a damaged file with errors of almost any type."""
    try:
        yield
    except (InputError, MusvmWarning, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise
        raise InputError(f"it is damaged, or is not in {kind} format ({error}).") from error
