"""One small fit of every kind, each made once."""

from functools import cache

import numpy as np
import pandas as pd

from musvmstat import Regions, Utility, logit, max_utility, musvm, quantile_svm, svm
from tests.output.tools import AWKWARD

UTILITY = Utility.from_cutoff("0.5 + 0.1 * x", b=2, actions=("wait", "act"))
THREE = Utility.from_table({"wait": (0, 0), "hedge": (-0.5, "1 + 0.2 * x"), "act": (-3, 2)})
QUICK = {"cv": 3, "n_jobs": 1}
MU = [1.0, 0.1, 0.01]


def rows(n, seed=0):
    """The outcome is likely inside a parabola, which a linear rule cannot follow."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-2, 2, n), rng.normal(size=n)
    y = rng.logistic(size=n) < 3 * (1.3 - x**2 + z)
    level = np.sin(2 * x) + 0.3 * rng.standard_cauchy(n)
    group = rng.choice(["east", "north", "south"], n)
    return pd.DataFrame({"x": x, "z": z, "group": group, "y": 1 * y, "level": level})


DATA = rows(240)


def _awkward():
    data = DATA.rename(columns={"x": AWKWARD}).assign(y=np.where(DATA["y"], f"y {AWKWARD}", "no"))
    utility = Utility.from_cutoff(f"0.5 + 0.1 * `{AWKWARD}`", actions=("wait", f"a {AWKWARD}"))
    return musvm(f"y ~ `{AWKWARD}` + z", data, utility, mu=MU, **QUICK)


RECIPES = {
    "linear": lambda: musvm("y ~ x + z + group", DATA, UTILITY, mu=MU, **QUICK),
    "poly": lambda: musvm("y ~ x", DATA, UTILITY, kernel="poly", degree=[1, 2], mu=MU, **QUICK),
    "rbf": lambda: musvm("y ~ x + z", DATA, UTILITY, kernel="rbf", mu=MU, tau=[0.3, 1], **QUICK),
    "own": lambda: musvm(
        "y ~ x + z", DATA, UTILITY, kernel=lambda A, B: (1 + A @ B.T) ** 2, mu=0.1, rho=0.3, **QUICK
    ),
    "anchored": lambda: musvm(
        "y ~ x + z", DATA, UTILITY, kernel="poly", degree=2, anchor="logit", mu=MU, **QUICK
    ),
    "localized": lambda: musvm("y ~ x + z", DATA, UTILITY, regions=3, mu=MU, **QUICK),
    "by": lambda: musvm(
        "y ~ x + z", DATA, UTILITY, regions=Regions(by="group"), anchor="logit", mu=MU, **QUICK
    ),
    "learnt": lambda: musvm("y ~ x + z + group", DATA, UTILITY, kernel="auto", **QUICK),
    "learnt hinge": lambda: musvm("y ~ x", DATA, UTILITY, kernel="auto", loss="hinge", **QUICK),
    "logistic": lambda: musvm("y ~ x + z", DATA, UTILITY, loss="logistic", mu=MU, **QUICK),
    "regional logistic": lambda: musvm(
        "y ~ x + z", DATA, UTILITY, kernel="rbf", loss="logistic", regions=2, mu=MU, tau=1, **QUICK
    ),
    "logit": lambda: logit("y ~ x + z + group", DATA, UTILITY, **QUICK),
    "probit": lambda: logit("y ~ x", DATA, UTILITY, link="probit", degree=[1, 2], **QUICK),
    "max_utility": lambda: max_utility("y ~ x", DATA, UTILITY, degree=[1, 2], **QUICK),
    "svm": lambda: svm("y ~ x + z", DATA, UTILITY, penalty="l1", mu=MU, **QUICK),
    "quantile": lambda: quantile_svm("level ~ x", DATA, 0.75, kernel="poly", mu=MU, **QUICK),
    "sparse": lambda: musvm("y ~ x + z + group", DATA, UTILITY, penalty="l1", mu=MU, **QUICK),
    "three": lambda: musvm("y ~ I(x^2) + z + group", DATA, THREE, mu=MU, **QUICK),
    "three_logit": lambda: logit("y ~ I(x^2) + z", DATA, THREE, **QUICK),
    "constant": lambda: musvm("y ~ 1", DATA, mu=1, **QUICK),
    "awkward": _awkward,
}


@cache
def example(kind):
    return RECIPES[kind]()
