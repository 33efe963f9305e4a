"""`read_data`: its options, and the choice of a reader."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from musvmstat.core.errors import InputError
from musvmstat.core.files import PathLike

_MISSING = ("NA", ".", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
_EXCEL = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_UNREAD = (".xls", ".xlsb", ".ods", ".sav", ".sas7bdat", ".rds", ".rdata", ".json", ".zip")
_CELL_OPTIONS = {"decimal", "dayfirst", "missing", "text", "skip"}


def read_data(
    path: PathLike,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    dayfirst: bool | None = None,
    missing: str | Sequence[str] | None = None,
    text: str | Sequence[str] | None = None,
    skip: int | None = None,
) -> pd.DataFrame:
    """Read a CSV or TSV file (also gzipped), or a Stata, Excel or Parquet file.

    Options that are left out are worked out from the file; where it is ambiguous, the error names
    the option that settles it.

    Parameters
    ----------
    sep : the character between fields.
    decimal : the decimal mark, "." or ",".
    encoding : needed unless the text is UTF-8, UTF-16 or Windows-1252.
    sheet : the name of an Excel sheet.
    dayfirst : whether 01/02/2024 is the first of February.
    missing : the cells that mean a missing value, beside blanks. The default has "NA" and ".".
    text : columns that are not to be turned into numbers or dates.
    skip : the number of lines above the column names.

    >>> path = getfixture("tmp_path") / "loans.csv"
    >>> _ = path.write_text("Loans in May\\n\\nid;amount\\n007;1.250,50\\n008;NA\\n")
    >>> read_data(path)
        id  amount
    0  007  1250.5
    1  008     NaN
    """
    # Imported here, so that a fit on a frame does not pay for loading pyarrow's kernels.
    from musvmstat.inputs.files import sources, table

    try:
        file = Path(path).expanduser()
    except TypeError:
        raise InputError(f"read_data needs a file's path; got {type(path).__name__}.") from None
    suffix = file.suffix.lower()
    try:
        _check_options(
            suffix,
            sep=sep,
            decimal=decimal,
            encoding=encoding,
            sheet=sheet,
            dayfirst=dayfirst,
            missing=missing,
            text=text,
            skip=skip,
        )
        if suffix == ".dta":
            return sources.stata_frame(file)
        if suffix in _PARQUET:
            return sources.parquet_frame(file)
        if suffix in _EXCEL:
            rows = sources.excel_rows(file, sheet, decimal, skip or 0)
        else:
            rows, sep = sources.text_rows(file, sep, encoding, skip)
        blanks = ["", *_strings(_MISSING if missing is None else missing)]
        cells = table.find_cells(rows, blanks, find_header=skip is None, padded=suffix in _EXCEL)
        return table.typed_frame(
            cells, _strings(text or ()), decimal, dayfirst, continental=sep == ";"
        )
    except InputError as error:
        raise InputError(f"read_data cannot read {file}: {error}") from error.__cause__
    except OSError as error:
        raise InputError(f"read_data cannot read {file}: {error.strerror or error}.") from error


def _strings(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else [str(item) for item in given]


def _check_options(suffix: str, **options: object) -> None:
    if suffix in _UNREAD:
        raise InputError(f"{suffix} is not supported. Save it as .csv, .dta, .xlsx or .parquet.")
    if suffix in (".dta", *_PARQUET):
        applicable = {"text"}
    else:
        applicable = _CELL_OPTIONS | ({"sheet"} if suffix in _EXCEL else {"sep", "encoding"})
    for name, value in options.items():
        if value is None:
            continue
        if name not in applicable:
            raise InputError(f"{name}= does not apply to this kind of file. Leave it out.")
        valid, needed = {
            "sep": (
                isinstance(value, str) and len(value) == 1 and value not in '"\r\n',
                "one character",
            ),
            "decimal": (value in (".", ","), '"." or ","'),
            "dayfirst": (isinstance(value, bool), "True or False"),
            "missing": (isinstance(value, Sequence), "a string or a list of them"),
            "text": (isinstance(value, Sequence), "a column's name or a list of them"),
            "skip": (isinstance(value, int) and value >= 0, "a whole number, 0 or more"),
        }.get(name, (isinstance(value, str), "a name"))
        if not valid:
            raise InputError(f"{name}= must be {needed}; got {value!r}.")
