"""Excel's own features, and the formats that store types."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from openpyxl import Workbook

from musvmstat import MusvmWarning, logit, read_data
from musvmstat.core.errors import InputError

FILES = Path(__file__).with_name("formats")


def values(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.fixture
def read_sheet(tmp_path):
    def read(rows, merged=(), **options):
        book = Workbook()
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        book.save(tmp_path / "book.xlsx")
        return read_data(tmp_path / "book.xlsx", **options)

    return read


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_a_stored_number_is_never_parsed_again(read_sheet, options):
    frame = read_sheet([["x", "y"], [1.125, 2.375], ["7,5", 1.001], [3.625, 1e-20]], **options)
    assert frame.to_dict("list") == {"x": [1.125, 7.5, 3.625], "y": [2.375, 1.001, 1e-20]}


def test_a_stored_number_does_not_settle_a_typed_one(read_sheet):
    rows = [["x", "y"], [1.5, 1], ["2,500", 0]]
    with pytest.raises(InputError, match=r"'2,500' in row 3.*decimal="):
        read_sheet(rows)
    assert read_sheet(rows, decimal=",")["x"].tolist() == [1.5, 2.5]


def test_a_formula_without_a_saved_value_is_named(read_sheet):
    with pytest.warns(MusvmWarning, match="'B3', 'B4' have no saved value"):
        frame = read_sheet([["x", "y"], [1, 2], [2, "=A3*2"], [3, "=A4*2"]])
    assert values(frame["y"]) == [2, None, None]


def test_a_merged_cell_fills_its_range_and_a_merged_title_stays_a_title(read_sheet):
    rows = [["Sales"], ["firm", "x", "y"], ["a", 1, 2], [None, 3], ["b", 4.5, 5], [None, 6, 7]]
    frame = read_sheet(rows, ["A1:C1", "A3:A4", "A5:A6", "B4:C4"])
    assert frame.to_dict("list") == {"firm": list("aabb"), "x": [1, 3, 4.5, 6], "y": [2, 3, 5, 7]}


def test_old_excel():
    frame = read_data(FILES / "panel.xls")
    assert frame.to_dict("list") == {
        "firm": ["a", "a", "b"],
        "year": [2001, 2002, 2001],
        "rate": [1.125, 2.5, 3.875],
        "day": list(pd.date_range("2020-02-13", periods=3)),
        "listed": [True, False, True],
    }


def write_labelled(frame, path, labels):
    if path.suffix == ".dta":
        frame.to_stata(path, write_index=False, value_labels=labels)
    else:
        pyreadstat.write_sav(frame, path, variable_value_labels=labels)


@pytest.mark.parametrize("suffix", [".dta", ".sav"])
def test_value_labels_and_codes(tmp_path, suffix):
    path = tmp_path / f"survey{suffix}"
    frame = pd.DataFrame({"paid": [2, 1, -9], "age": [31, -9, 45], "self": ["a", "", "b"]})
    write_labelled(
        frame, path, {"paid": {1: "yes", 2: "no", -9: "refused"}, "age": {-9: "refused"}}
    )
    with pytest.warns(MusvmWarning, match="'age'.*refused.*missing="):
        assert list(read_data(path)["paid"].cat.categories) == ["refused", "yes", "no"]
    for code in (-9, "-9", "refused"):
        frame = read_data(path, missing=code)
        assert list(frame["paid"].cat.categories) == ["yes", "no"]
        assert [values(frame[name]) for name in frame] == [
            ["no", "yes", None],
            [31, None, 45],
            ["a", None, "b"],
        ]


def test_spss_user_defined_missing_values(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"paid": [1, 9, 2], "x": [97, 1.5, 2]}),
        tmp_path / "a.sav",
        variable_value_labels={"paid": {1: "yes", 2: "no", 9: "refused"}},
        missing_ranges={"paid": [9], "x": [{"lo": 90, "hi": 99}]},
    )
    frame = read_data(tmp_path / "a.sav")
    assert [values(frame[name]) for name in frame] == [["yes", None, "no"], [None, 1.5, 2]]


@pytest.mark.parametrize("suffix", [".dta", ".parquet", ".xpt"])
def test_text_missing_and_nrows_apply_to_typed_files(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    frame = pd.DataFrame({"zip": [10.0, 20, 30], "x": [-99, 0.5, 1], "g": ["u", "?", "v"]})
    {".dta": frame.to_stata, ".parquet": frame.to_parquet}.get(
        suffix, lambda path: pyreadstat.write_xport(frame, path)
    )(path)
    found = read_data(path, text="zip", missing=[-99, "?"], nrows=2)
    assert [values(found[name]) for name in frame] == [["10", "20"], [None, 0.5], ["u", None]]
    with pytest.raises(InputError, match="no column 'Zip'"):
        read_data(path, text="Zip")


def test_a_stata_year_is_a_number(tmp_path):
    path, rng = tmp_path / "years.dta", np.random.default_rng(0)
    dated = pd.DataFrame({"year": pd.date_range("1970", periods=40, freq="YS")})
    dated = dated.assign(x=rng.normal(size=40), y=rng.integers(2, size=40))
    dated.to_stata(path, convert_dates={"year": "ty"}, write_index=False)
    assert read_data(path)["year"].tolist() == list(range(1970, 2010))
    assert len(logit("y ~ x + I(year >= 1990)", path).predict()) == 40
    on_dates = logit("y ~ lag(x) + I(year.dt.year >= 1990)", dated, time="year")
    np.testing.assert_array_equal(
        on_dates.predict(path, type="score"), on_dates.predict(dated, type="score")
    )


def test_sas():
    frame = read_data(FILES / "people.sas7bdat", missing=-99)
    assert [values(frame[name]) for name in frame] == [
        [0.5, None, None],
        ["Linz", None, "Graz"],
        [pd.Timestamp(2020, 2, 13), None, pd.Timestamp(1959, 1, 1)],
    ]


def test_r_column_types():
    frame = read_data(FILES / "people.rds", missing=-99)
    assert {name: values(frame[name]) for name in frame} == {
        "rowname": ["Ann", "Bo", "Cy"],
        "age": [31, None, None],
        "town": ["Köln", None, "Graz"],
        "size": ["small", None, "large"],
        "owner": [True, None, False],
        "day": [pd.Timestamp(2020, 2, 13), None, pd.Timestamp(1959, 1, 1)],
        "seen": [pd.Timestamp("2020-02-13 08:30Z"), None, pd.Timestamp("2021-01-01 00:00Z")],
        "id": [9007199254740993, None, 1],
    }
    assert frame["size"].dtype == pd.CategoricalDtype(["small", "large"], ordered=True)


def test_r_workspace_with_a_labelled_tibble():
    with pytest.raises(InputError, match=r"sheet= to one of \['people', 'survey'\]"):
        read_data(FILES / "both.rda")
    frame = read_data(FILES / "both.rda", sheet="survey")
    assert [values(frame[name]) for name in frame] == [
        ["yes", None, "no", None],
        [0.5, 1.5, None, 3],
    ]


@pytest.mark.parametrize(
    ("name", "library"),
    [("panel.xls", "xlrd"), ("people.rds", "rdata"), ("people.sas7bdat", "pyreadstat")],
)
def test_an_absent_library_names_the_extra(monkeypatch, name, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=r"musvmstat\[formats\]"):
        read_data(FILES / name)
