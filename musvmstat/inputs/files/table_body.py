"""Which rows below a header are the table: the block that agrees with its columns' types.

A row is sure if more of its cells agree with their columns than clash with them. All between the
first sure row and the last is kept. Outside them, a row is left out only on evidence against it.
"""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from musvmstat.core.arrays import Array
from musvmstat.core.errors import warn
from musvmstat.expressions.faults import listing
from musvmstat.inputs.files.column_types import matches, plain_numbers, quoted
from musvmstat.inputs.files.read_options import ReadOptions

BLANK, MARK, DATE, YEAR, NUMBER, CAPTION, PROSE, NAME = range(8)  # the last three kinds are text
_PATTERNS = {  # the first that matches a cell gives its kind
    YEAR: r"(19|20)\d\d",
    DATE: r"(\d\d?|\d{4})[/. -](\d\d?|[A-Za-z]{3,})[/. -]\d\d+([ T].*)?|\d\d?[A-Za-z]{3}\d{4}"
    r"|\d{4}[ :-]?[mMqQ]\d\d?",
    NUMBER: r"[^\pL\d]*\d[^\pL=]*([eE][+-]?\d+)?",
    MARK: r"[^\pL\d%$€£]+|\([A-Z]+\)|\pL[./]\pL\.?",  # of no value, as are .., (D) and n.a.
    CAPTION: r".*:",
    PROSE: r".*([:*=©]|( \p{Ll}+){3}).*",
}
_SUMMARY = r"(?i)(grand )?(totals?|sum|summe|gesamt|mean|average|median|mittelwert|durchschnitt):?"


def table_rows(cells: pd.DataFrame, rows: pd.DataFrame, options: ReadOptions) -> pd.Index:
    """The numbers of the table's rows, with a word on those left out and those in doubt."""
    rows = _with_votes(cells, rows, options.markers())
    is_units, is_rest, is_doubtful = _margins(cells, rows)
    for number in rows.index[is_units]:
        warn(f"Row {number} is left out as units or codes. Set drop={number} to confirm it.")
    if options.nrows and options.nrows <= (~is_units).sum():
        return rows.index[~is_units][: options.nrows]
    totals, labelled = _totals(cells.iloc[is_units.sum() : (~is_rest).sum()], options.markers())
    is_rest |= (rows.index.isin(totals) & ~rows.is_level).cummax()
    kept, rest = rows.index[~is_units & ~is_rest], rows.index[is_rest]
    if len(doubtful := kept.intersection(rows.index[is_doubtful].union(labelled))):
        warn(
            f"Rows that may be headings, notes or totals are kept as data: {listing(doubtful)}. "
            "End the table with nrows=, or list the rows to leave out in drop=."
        )
    if len(rest):
        warn(
            f"Row {rest[0]}{f' to row {rest[-1]} are' if len(rest) > 1 else ' is'} left out as "
            f"totals, notes or another table, from {quoted(cells.loc[rest[0]])} on. Set "
            f"nrows={len(kept)} to confirm the end, or list the rows to leave out in drop=."
        )
    return kept


def _margins(cells: pd.DataFrame, rows: pd.DataFrame) -> tuple[pd.Series, pd.Series, pd.Series]:
    """The rows above the table, those below it, and those in doubt."""
    is_above = ~rows.is_sure.cummax()
    if cells.shape[1] == 1 or is_above.all():
        return (pd.Series(False, rows.index),) * 3
    after_gap = (rows.is_apart & ~rows.is_sure & ~is_above).groupby(rows.is_sure.cumsum()).cummax()

    # A header has two different words where numbers belong; under a title, one will do.
    words_needed = np.where(rows.is_apart | is_above, 2, 1)
    is_header = (is_above | after_gap) & (rows.agree == 0) & (rows.clash >= words_needed)
    distinct = pd.Series(
        {x: len({*cells.loc[x]} - {""}) for x in rows.index[is_header]}, rows.index, float
    )
    is_header = (distinct == rows.filled) & (distinct > 1)
    is_units = is_header | (rows.is_foreign & (rows.clash > rows.has_label))
    is_units &= rows.fits & ~rows.is_named  # a named case may have answered in words

    is_beyond = ((is_header | rows.repeats_header) & ~is_above).cummax()  # another table
    is_below = ~_up_to_last(rows.is_sure & ~is_beyond)
    is_note = rows.is_foreign | (~rows.fits & (rows.filled <= 1))
    is_note |= after_gap & (rows.clash >= rows.agree) & ((rows.clash > 0) | rows.is_sparse)
    is_rest = is_beyond | (is_note & is_below & ~rows.is_level).cummax()

    spaces = cells[0].str.count(" ").astype(float)
    is_heading = (rows.filled == 1) & (rows.agree == 0) & rows.is_sparse
    is_heading &= (is_above & (cells.shape[1] > 2)) | (spaces > spaces[rows.is_sure].max())
    is_doubtful = is_note | is_heading | rows.is_caption | (after_gap & is_below & rows.is_sparse)
    is_doubtful |= rows.precedes_dates
    is_doubtful |= rows.names_years & (rows.is_apart | (rows.index == rows.index[0]))
    return _up_to_last(is_above & (is_units | rows.is_caption)), is_rest, is_doubtful


def _up_to_last(holds: pd.Series) -> pd.Series:
    return holds.iloc[::-1].cummax().iloc[::-1]


def _with_votes(cells: pd.DataFrame, rows: pd.DataFrame, markers: list[str]) -> pd.DataFrame:
    """How many cells of each row are filled, agree with their columns and clash with them."""
    kinds, recurs = _kinds(cells, markers)
    lone_years = ((kinds == YEAR) & ((kinds == YEAR).sum(axis=0) == 1)).sum(axis=1)
    kinds[kinds == YEAR] = NUMBER
    # The rows before the first gap show which columns hold numbers or dates.
    sample = ~(rows.is_apart & (np.arange(len(rows)) > 1)).cummax().to_numpy()
    counts = [x[sample].sum(axis=0) for x in (kinds > NUMBER, kinds == NUMBER, kinds == DATE)]
    types = np.array([NAME, NUMBER, DATE])[np.argmax(counts, axis=0)]
    is_typed, filled = types != NAME, (kinds != BLANK).sum(axis=1)
    agree = (is_typed & (kinds == types)).sum(axis=1)
    if not is_typed.any():  # in a table of text, any row of several cells will do
        agree = (filled > 1).astype(int)
    clashes = is_typed & (kinds != types) & (kinds > MARK) & ~recurs

    # Prose clashes as a row's first cell, unless the row marks missing values, as only data does,
    # or several rows of the table start with prose.
    first = np.arange(len(kinds)), (kinds != BLANK).argmax(axis=1)
    is_prose = np.isin(kinds[first], [CAPTION, PROSE])
    is_prose &= (kinds[first] == CAPTION) | ~(is_typed & (kinds == MARK)).any(axis=1)
    is_prose &= (is_prose & sample & (agree > 0)).sum() < 2
    clashes[first] |= is_prose
    clash, support = clashes.sum(axis=1), agree + recurs.sum(axis=1)

    rows = rows.assign(filled=filled, agree=agree, clash=clash, has_label=kinds[:, 0] != BLANK)
    rows["is_named"] = ~is_typed[0] & (kinds[:, 0] == NAME)
    rows["precedes_dates"] = (types[0] == DATE) & ((kinds[:, 0] == DATE).cumsum() == 0)
    rows["names_years"] = lone_years >= np.maximum(2, agree)
    rows["is_caption"] = is_prose & (kinds[first] == CAPTION)
    is_record = rows.fits & (support > clash) & ~rows.is_caption
    rows["is_sparse"] = filled < filled[is_record & sample].min(initial=len(types))
    rows["is_sure"] = is_record & ~rows.is_sparse
    has_name = (~is_typed & (kinds == NAME)).any(axis=1) & ~is_prose
    return rows.assign(is_foreign=(support == 0) & (clash > 0) & ~has_name)


def _kinds(cells: pd.DataFrame, markers: list[str]) -> tuple[Array, Array]:
    """Each cell's kind, and whether it is a name that recurs in its column."""
    flat = pa.concat_arrays([pa.array(column) for _, column in cells.items()])
    kinds = np.where(pc.is_in(flat, pa.array(markers)), np.int8(MARK), np.int8(NAME))
    kinds[np.asarray(pc.equal(flat, ""))] = BLANK
    for kind, pattern in _PATTERNS.items():
        is_open = kinds == NAME
        kinds[is_open] = np.where(matches(pc.filter(flat, is_open), pattern), kind, NAME)
    recurs = kinds == NAME
    names = {
        "column": recurs.nonzero()[0] // len(cells),
        "name": pc.filter(flat, recurs).to_pandas(),
    }
    recurs[kinds == NAME] = pd.DataFrame(names).duplicated(keep=False)
    return kinds.reshape(cells.shape, order="F"), recurs.reshape(cells.shape, order="F")


def _totals(cells: pd.DataFrame, markers: list[str]) -> tuple[list[int], list[int]]:
    """The closing rows that summarise those above, and those that only bear such a label."""
    totals, labelled = [], []
    for number, *texts in cells.iloc[2:].tail(8).itertuples(name=None):
        row = {j: text for j, text in enumerate(texts) if text not in markers}
        words = {j: text for j, text in row.items() if not re.search(r"\d", text)}
        numeric, (at, label) = row.keys() - words.keys(), next(iter(words.items()), (0, ""))
        if any((cells[j] == word).sum() > 1 for j, word in words.items()):
            continue  # other rows have this label too
        if re.fullmatch(_SUMMARY, label) and len({*filter(str.isalpha, words.values())}) < 2:
            if not label.islower():
                labelled.append(number)
            elif not matches(cells[at].loc[number:], _SUMMARY)[:2].all():
                continue  # "median" may well be a level
            found = [kind for j in numeric if (kind := _summary(cells[j].loc[:number], 0.02))]
            is_total = "sum" in found or 2 * len(found) > len(numeric)
            if is_total or matches(cells[0].loc[: number - 1], r"\d.*").all():
                totals.append(number)
        elif number == cells.index[-1] and 0 < len(numeric) < len(texts):
            # Under any other label, only exact sums are beyond coincidence.
            is_telling = not words or (len(numeric) > 1 and len(cells) > 4)
            if is_telling and all(_summary(cells[j], 1e-9) == "sum" for j in numeric):
                totals.append(number)
    return totals, labelled


def _summary(cells: pd.Series, tolerance: float) -> str:
    """Whether the last cell is the "sum" or an "average" of the rest, with either decimal mark."""
    for mark in ".,":
        values = np.asarray(pa.array(plain_numbers(cells, mark)).cast("double"))
        above, last = values[:-1][np.isfinite(values[:-1])], values[-1]
        if not (len(above) > 1 and np.isfinite(last) and np.abs(above).max() < 1e150):
            continue
        terms = np.count_nonzero(above) >= (2 if tolerance > 1e-6 else 3)
        if terms and last and np.isclose(above.sum(), last, rtol=tolerance, atol=0):
            return "sum"
        rounding = 0.05 if last % 1 else 0.5 * (abs(last) > 9)
        if np.isclose([above.mean(), np.median(above)], last, 0.005, rounding).any():
            return "average"
    return ""
