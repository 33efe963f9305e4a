"""Which lines of a text or Excel file are the table."""

import csv
import io

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from musvmstat import MusvmWarning, read_data

TABLE = "firm,x,y\nBP,1,5\nEni,2,6\nOMV,4,7\n"


@pytest.fixture
def read_text(tmp_path):
    def read(content, **options):
        (tmp_path / "data.csv").write_text(content, encoding="utf-8")
        return read_data(tmp_path / "data.csv", **options)

    return read


@pytest.fixture(params=["text", "sheet"])
def read(request, tmp_path, read_text):
    def read_sheet(content, **options):
        book = Workbook()
        for row in csv.reader(io.StringIO(content)):
            book.active.append([int(x) if x.isdigit() else x or None for x in row])
        book.save(tmp_path / "data.xlsx")
        return read_data(tmp_path / "data.xlsx", **options)

    return read_text if request.param == "text" else read_sheet


@pytest.mark.parametrize(
    "footer",
    [
        "Total,7,18",
        "Average,2.33,6",
        "median,2,6",
        "Total,7,18\nMean,2.33,6",
        "Total,7,18\n,,\nSource: Orbis,,",
        "Mean,2.33,6\nSD,1.5,1\nN,3,3",
        ",7,18",
        ",7,",
        "Source: Orbis,,",
        "Figures as first reported",
        "Source: Orbis, Amadeus",
        "* provisional,,",
    ],
)
def test_totals_and_notes_are_left_out_aloud(read, footer):
    with pytest.warns(MusvmWarning, match="Row 5 .* left out.*nrows=3.*drop="):
        frame = read(TABLE + footer)
    assert frame["x"].tolist() == [1, 2, 4]
    assert frame["x"].dtype == "int64"


@pytest.mark.parametrize(
    "rest",
    [
        "Orbis,,",
        "Legend,,\n:,not available,\np,provisional,\n1,first estimate,",
        "Updated,2024-05-01,",
        "Firms counted:,3,",
        "firm,x,y\nShell,8,9",
        "Last year\nfirm,u,v\nShell,8,9\nEni,1,1\nBP,2,2\nOMV,3,3\nTotal,1,1",
        "firm,seat\nBP,UK\nEni,Italy",
        "firm,a,b,c\nBP,1,2,3",
        "firm,2001,2002\nBP,1,2",
    ],
)
def test_what_is_set_apart_below_the_table_is_left_out_aloud(read, rest):
    with pytest.warns(MusvmWarning, match="Row 6 .*left out"):
        assert read(f"{TABLE}\n{rest}").to_dict("list")["x"] == [1, 2, 4]


@pytest.mark.parametrize(
    "last",
    [",7,8", "Shell,7,18", "Shell,,", "median,4,5", "total,3,6", "\nShell,8,9", "\nShell,NA,NA"],
)
def test_an_ordinary_last_row_stays(read, last):
    assert len(read(TABLE + last)) == 4


def test_a_doubtful_total_stays_aloud(read):
    with pytest.warns(MusvmWarning, match="kept as data: 5.*drop="):
        assert len(read(TABLE + "Total,70,180")) == 4


def test_sums_under_any_label_are_a_total(read):
    with pytest.warns(MusvmWarning, match="Row 6 is left out"):
        assert len(read(TABLE + "Shell,3,2\nInsgesamt,10,20")) == 4


def test_a_firm_named_total_stays(read):
    assert len(read("firm,x,seat\nBP,1,UK\nEni,2,Italy\nTotal,3,France")) == 3


@pytest.mark.parametrize(("rest", "n"), [("Spain,,\nRepsol,8,9", 5), ("Shell,,9", 4)])
def test_a_sparse_row_after_a_gap_stays_aloud(read, rest, n):
    with pytest.warns(MusvmWarning, match="kept as data: 6"):
        assert len(read(f"{TABLE}\n{rest}")) == n


def test_a_row_of_markers_after_a_gap_does_not_end_the_table(read):
    with pytest.warns(MusvmWarning):
        assert len(read(TABLE + "\nShell,(D),(D)\nRepsol,8,9")) == 5


def test_drop_and_nrows_override_the_reader(read):
    content = TABLE + "Total,7,18\n\nSource: Orbis"
    assert read(content, drop=())["firm"].tolist()[3:] == ["Total", "Source: Orbis"]
    assert read(content, drop=[3, 7])["firm"].tolist() == ["BP", "OMV", "Total"]
    assert read(content, nrows=4)["x"].tolist() == [1, 2, 4, 7]
    assert read(content, nrows=2)["x"].tolist() == [1, 2]
    assert read(content, nrows=2, drop=2)["x"].tolist() == [2, 4]


def test_skip_and_nrows_reach_each_of_two_tables(read):
    content = "Monthly\n\n,r,s\n202001,1.5,2\n202002,2.5,3\n\nYearly\n,r,s\n2020,9.5,4\n\nThe end"
    with pytest.warns(MusvmWarning, match="Row 7 to row 11 .*nrows=2"):
        assert read(content)["r"].tolist() == [1.5, 2.5]
    assert read(content, skip=7, nrows=1).iloc[0].tolist() == [2020, 9.5, 4]


@pytest.mark.parametrize(
    "codes", ["Transform:,5,2", ",USD,percent", "date,bn,%", ",(1000 t),%", ",%,$"]
)
def test_units_or_codes_below_the_header(read, codes):
    content = f"day,x,y\n{codes}\n1/30/2020,1,5\n1/31/2020,2,6\n2/1/2020,4,7\n"
    with pytest.warns(MusvmWarning, match="Row 2 is left out.*drop=2"):
        frame = read(content)
    assert frame["day"].tolist() == list(pd.date_range("2020-01-30", periods=3))
    assert frame["x"].tolist() == [1, 2, 4]
    assert read(content, drop=2).equals(frame)


def test_a_base_year_is_a_unit(read):
    with pytest.warns(MusvmWarning, match="Row 2 is left out"):
        assert read("year,x,y\n,bn,2015=100\n2001,1,5\n2002,2,6\n")["y"].tolist() == [5, 6]


def test_a_named_first_row_of_words_stays(read):
    with pytest.warns(MusvmWarning, match="in row 2.*missing=.*drop="):
        assert len(read(TABLE.replace("BP,1,5", "BP,refused,unknown"))) == 3


def test_codes_above_the_first_date_are_not_kept_in_silence(read):
    with pytest.warns(MusvmWarning, match="kept as data: 2.*drop="):
        assert len(read("day,x,y\n,5,2\n2020-01-30,1,5\n2020-01-31,2,6\n")) == 3


@pytest.mark.parametrize("values", ["..,..", "NA,NA", "7,"])
def test_a_long_label_with_values_or_their_markers_is_data(read, values):
    assert len(read(f"{TABLE}Low and middle income countries,{values}")) == 4


def test_a_long_name_alone_stays_aloud(read):
    with pytest.warns(MusvmWarning, match="kept as data: 5"):
        assert len(read(TABLE + "Saint Vincent and the Grenadines,,")) == 4


def test_a_stray_first_cell_names_drop(read):
    with pytest.warns(MusvmWarning, match="'code' in row 2.*drop="):
        assert len(read("year,x\ncode,5\n2001,1\n2002,2\n")) == 3


def test_a_narrow_table_above_is_not_passed_over_in_silence(read):
    with pytest.warns(MusvmWarning, match="above row 4 .*skip="):
        assert len(read("firm,n\nBP,3\n\n" + TABLE)) == 3


@pytest.mark.parametrize(
    "content",
    [
        '"g" "y"\n"Ann" "u" "yes"\n"Bo" "v" "no"\n',
        '"g","y"\n"Ann","u","yes"\n"Bo","v","no"\n',
        '"g"\t"y"\n"4"\t"u"\t"yes"\n"9"\t"v"\t"no"\n',
        "g\ty\nAnn\tu\tyes\nBo\tv\tno\nCy\tu\tno\n",
    ],
)
def test_the_short_header_of_an_all_text_r_table(read_text, content):
    frame = read_text(content)
    assert list(frame) == ["rowname", "g", "y"]
    assert frame["y"].tolist()[:2] == ["yes", "no"]


def test_a_short_first_row_that_may_be_a_title_or_a_header(read_text):
    content = "g,y\nAnn,u,yes\nBo,v,no\n"
    with pytest.warns(MusvmWarning, match="Row 1 .*title.*skip=0"):
        assert list(read_text(content)) == ["Ann", "u", "yes"]
    assert list(read_text(content, skip=0)) == ["rowname", "g", "y"]
    assert list(read_text("Answers\nname,y\nAnn,yes\nBo,yes\n")) == ["name", "y"]
    assert list(read_text('"y"\n"Ann" "yes"\n"Bo" "no"\n')) == ["rowname", "y"]
    assert list(read_text("id,x\n1,5,\n2,6,\n3,7,\n")) == ["id", "x"]


@pytest.mark.filterwarnings("ignore:Rows that may be headings")
@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.none() | st.integers(-99, 99), st.booleans()), min_size=1, max_size=9),
)
def test_gaps_and_missing_values_cost_no_row(tmp_path_factory, rows):
    lines = [
        ("\n" if gap else "") + f"f{i},{2000 + i},{'' if x is None else x}\n"
        for i, (x, gap) in enumerate(rows)
    ]
    path = tmp_path_factory.getbasetemp() / "gaps.csv"
    path.write_text("firm,year,x\n" + "".join(lines))
    assert read_data(path)["year"].tolist() == list(range(2000, 2000 + len(rows)))


def test_a_label_that_other_rows_have_is_no_total(read):
    assert len(read("x,y,g\n1,1,a\n2,1,b\n1,0,a\n1,1,b\n5,3,a\n")) == 5


@pytest.mark.parametrize("cells", [[":", ": c", "1.5 p", "2.5"], ["n.a.", "(D)", "(S)", "7"]])
def test_flags_that_outnumber_the_numbers_name_missing(read, cells):
    with pytest.warns(MusvmWarning, match="'x' looks like numbers.*missing="):
        assert len(read("year,x\n" + "".join(f"200{i},{x}\n" for i, x in enumerate(cells)))) == 4
