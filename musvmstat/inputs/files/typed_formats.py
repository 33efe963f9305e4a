"""Files that store each column's type: Stata, SPSS, SAS, R and Parquet."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from musvmstat.core.errors import InputError, warn
from musvmstat.expressions.columns import plain_level
from musvmstat.inputs.files.read_options import ReadOptions
from musvmstat.inputs.files.sources import chosen, library_errors

Labelled = tuple[pd.DataFrame, dict[str, dict[Any, str]]]  # with the columns' value labels


def read_typed(file: Path, options: ReadOptions) -> pd.DataFrame:
    kind, read, applicable = FORMATS[file.suffix.lower()]
    options.check(*applicable)
    with library_errors(kind), np.errstate(over="ignore", invalid="ignore"):
        frame, labels = read(file, options)
    frame = frame.iloc[: options.nrows].copy(deep=False)
    text, codes = options.text_columns(list(frame)), options.markers(default=())
    if kind in ("Parquet", "R"):  # these tell the empty text from a missing one
        codes = codes[1:]
    for name, stored in frame.items():
        column = options.without_codes(stored)
        if codes and column.dtype.kind == "O":
            column = column.mask(column.isin(codes))
        if options.missing and column.dtype == "category":
            column = column.cat.remove_categories(column.cat.categories.intersection(codes))
        if labels.get(name):
            column = _with_labels(column, labels[name], codes)
        if name in text:
            column = column.astype(object).map(lambda x: str(plain_level(x)), na_action="ignore")
        if column is not stored:
            frame[name] = column
    return frame


def _with_labels(column: pd.Series, labels: dict[Any, str], missing: list[str]) -> pd.Series:
    """A Categorical if each value has a label of its own; otherwise the values."""
    column = column.mask(column.isin([x for x in labels if labels[x] and labels[x] in missing]))
    values = sorted(column.dropna().unique())
    named = [str(labels[value]) for value in values if value in labels]
    if named and len(set(named)) == len(values):
        return column.astype(pd.CategoricalDtype(values)).cat.rename_categories(named)
    if named:
        why = "two share a label" if len(named) == len(values) else "only some have labels"
        warn(
            f"Column {column.name!r} is read as its codes, since {why}: {named[:5]}. List those "
            "that mean a missing value in missing=."
        )
    return column


def _stata(file: Path, options: ReadOptions) -> Labelled:
    with pd.read_stata(file, convert_categoricals=False, iterator=True) as reader:
        frame, sets = reader.read(), reader.value_labels()
        # pandas has no public way to a column's format and the name of its labels.
        described = list(zip(frame, reader._fmtlist, reader._lbllist, strict=True))
    for name, form, _ in described:
        if form.startswith("%ty"):
            frame[name] = frame[name].map(lambda date: date.year, na_action="ignore")
        elif frame[name].dtype == "float32":
            # Through its shortest decimal form, so that 0.1 equals 0.1 here and in a text file.
            frame[name] = pa.array(frame[name]).cast(pa.string()).cast(pa.float64()).to_pandas()
    return frame, {name: sets.get(label_set, {}) for name, _, label_set in described}


def _spss_or_sas(file: Path, options: ReadOptions) -> Labelled:
    import pyreadstat

    reader = {".zsav": "sav", ".xpt": "xport"}.get(file.suffix.lower(), file.suffix.lower()[1:])
    read = getattr(pyreadstat, f"read_{reader}")
    frame, meta = read(str(file), dates_as_pandas_datetime=True, encoding=options.encoding)
    sets = meta.value_labels
    catalogs = [file.with_suffix(".sas7bcat"), file.parent / "formats.sas7bcat"]  # SAS's labels
    if reader != "sav" and (catalog := next(filter(Path.exists, catalogs), None)):
        sets = pyreadstat.read_sas7bcat(str(catalog), encoding=options.encoding)[1].value_labels
    return frame, {name: sets.get(key, {}) for name, key in meta.variable_to_label.items()}


def _r(file: Path, options: ReadOptions) -> Labelled:
    import rdata

    def numbers(values: Any) -> Any:
        return np.ma.filled(values.astype(float), np.nan)

    def labelled(values: Any, attrs: Any) -> tuple[Any, dict[Any, str]]:
        column, labels = pd.Series(values), attrs.get("labels")
        absent = column.isin(attrs.get("na_values", ()))
        absent |= column.between(*attrs["na_range"]) if "na_range" in attrs else False
        pairs = () if labels is None else labels.to_series().items()
        return column.mask(absent).to_numpy(), {value: label for label, value in pairs}

    def data_frame(columns: Any, attrs: Any) -> Labelled:
        pairs = {str(name): x if type(x) is tuple else (x, {}) for name, x in columns.items()}
        frame = known["data.frame"]({name: pair[0] for name, pair in pairs.items()}, attrs)
        frame = frame.rename_axis("rowname").reset_index(drop=frame.index.dtype.kind in "iu")
        return frame, {name: pair[1] for name, pair in pairs.items()}

    known = rdata.conversion.DEFAULT_CLASS_MAP
    classes = known | {
        "data.frame": data_frame,
        "haven_labelled": labelled,
        "ts": lambda values, _: values,
        "Date": lambda days, _: pd.to_datetime(numbers(days), unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(numbers(seconds), unit="s", utc=True),
        "integer64": lambda bits, _: pd.arrays.IntegerArray(x := bits.view(int), x == -(2**63)),
    }
    held = rdata.read_rda(file, constructor_dict=classes, default_encoding=options.encoding)
    objects = held if isinstance(held, dict) else {file.stem: held}
    names = [str(k) for k, x in objects.items() if type(x) is tuple and type(x[0]) is pd.DataFrame]
    if not names:
        raise InputError("it holds no data frame. In R, save as.data.frame(x).")
    return objects[chosen(names, options.sheet, "data frame")]


def _parquet(file: Path, options: ReadOptions) -> Labelled:
    from pyarrow.parquet import read_table

    frame = read_table(file).to_pandas(date_as_object=False)
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(named) if named else frame, {}


FORMATS = {  # a suffix's format, reader and further options
    ".dta": ("Stata", _stata, []),
    **dict.fromkeys([".sav", ".zsav"], ("SPSS", _spss_or_sas, ["encoding"])),
    **dict.fromkeys([".sas7bdat", ".xpt"], ("SAS", _spss_or_sas, ["encoding"])),
    **dict.fromkeys([".rds", ".rda", ".rdata"], ("R", _r, ["encoding", "sheet"])),
    **dict.fromkeys([".parquet", ".pq"], ("Parquet", _parquet, [])),
}
