"""Design matrices on new rows, against R 4.6's model.matrix and against patsy."""

from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest

from tests.inputs.tools import design

FOLDER = Path(__file__).parent / "r"
DATA = pd.read_csv(FOLDER / "data.csv")
FROM_R = dict(line.split("\t") for line in (FOLDER / "model_matrices.tsv").read_text().splitlines())


@pytest.mark.parametrize("formula", FROM_R)
def test_as_in_r(formula):
    expected = np.array(FROM_R[formula].split(), float).reshape(5, -1)
    np.testing.assert_allclose(design(formula, DATA[:30], DATA[28:]), expected, 1e-8, 1e-12)


@pytest.mark.parametrize(
    "right",
    [
        "cr(x, df=4)",
        "cr(x, df=3, constraints='center')",
        "cr(x, knots=[0, 1])",
        "cc(x, df=4)",
        "cc(x, df=4, lower_bound=-1, upper_bound=1, constraints='center')",
        "te(cr(x, df=3), cc(z, df=3), constraints='center')",
        "bs(z, df=5, include_intercept=True, lower_bound=0, upper_bound=6)",
        "center(x) + standardize(z)",
        "C(g, Treatment('b'))",
        "C(g, levels=['c', 'a', 'b'])",
        "C(g, Helmert) + C(k, Poly) + C(h, Diff())",
    ],
)
def test_as_in_patsy(right):
    info = patsy.dmatrix(right, DATA[:30]).design_info
    expected = patsy.dmatrix(info, DATA[28:], return_type="dataframe").drop(columns="Intercept")
    ours = design(f"y ~ {right}", DATA[:30], DATA[28:])
    pd.testing.assert_frame_equal(ours, expected, atol=1e-10)
