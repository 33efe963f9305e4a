"""Small simulated problems for the tests of the public estimators."""

import numpy as np
import pandas as pd
from scipy.special import expit

from musvmstat import Utility

FORMULA = "y ~ x1 + x2"
STAKES = Utility.from_cutoff("c", b="b")


def draw(n=200, seed=0):
    rng = np.random.default_rng(seed)
    x1, x2 = rng.normal(size=(2, n))
    y = np.where(rng.random(n) < expit(1.5 * x1 - x2 + 0.5 * x1 * x2), 1, -1)
    columns = {"y": y, "x1": x1, "x2": 10 + 3 * x2, "b": rng.uniform(1, 5, n)}
    return pd.DataFrame(columns | {"c": rng.uniform(0.2, 0.8, n)}, index=np.arange(n) + 100)


def psi(data):
    return (data["b"] * np.where(data["y"] > 0, 1 - data["c"], data["c"])).to_numpy()


def earned(data, actions):
    """Each row's utility under STAKES."""
    return psi(data) * data["y"].to_numpy() * np.asarray(actions) / 2
