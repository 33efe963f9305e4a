import pytest

from musvmstat import MusvmWarning, read_data

TABLE = "firm,x,y\nBP,1,5\nEni,2,6\nOMV,4,7\n"


def read(folder, content):
    (folder / "data.csv").write_text(content)
    return read_data(folder / "data.csv")


@pytest.mark.parametrize(
    "footer",
    [
        "Total,7,18",
        "Average,2.33,6",
        "Total,7,18\nMean,2.33,6",
        "Total,7,18\n,,\nSource: Orbis,,",
        ",7,18",
        ",7,",
    ],
)
def test_summary_rows_are_left_out_aloud(tmp_path, footer):
    with pytest.warns(MusvmWarning, match="Row 5 .* left out"):
        assert read(tmp_path, TABLE + footer)["x"].tolist() == [1, 2, 4]


@pytest.mark.parametrize("last", [",7,8", "Shell,7,18", "Shell,,"])
def test_an_ordinary_last_row_stays(tmp_path, last):
    assert len(read(tmp_path, TABLE + last)) == 4


def test_a_firm_named_total_stays(tmp_path):
    assert len(read(tmp_path, "firm,x,seat\nBP,1,UK\nEni,2,Italy\nTotal,3,France")) == 3
