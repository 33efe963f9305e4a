"""Designs of our own, and decisions on the bundled data, that several benchmarks share."""

import numpy as np
import pandas as pd
from scipy.special import expit

from musvmstat import Utility
from musvmstat.simulation import Design


def normal_design(name, width, log_odds, utility):
    """Independent standard normal covariates x1, x2, ..."""
    columns = [f"x{j + 1}" for j in range(width)]
    return Design(
        name,
        covariates=lambda rng, n: pd.DataFrame(rng.normal(size=(n, width)), columns=columns),
        probability=lambda data: expit(log_odds(data)),
        utility=utility,
        formula="y ~ " + " + ".join(columns),
    )


EVEN = Utility.from_cutoff(0.5)
WAVES = normal_design("waves", 5, lambda d: 2 * np.sin(2 * d.x1) * d.x2 + d.x3**2 - 1 + d.x4, EVEN)
TEN_COVARIATES = normal_design(
    "ten covariates", 10, lambda d: 2 * np.sin(2 * d.x1) + d.x2 * d.x3, EVEN
)
TRUE_LOGIT = normal_design(
    "true logit",
    5,
    lambda d: 0.3 + d.x1 - 0.7 * d.x2 + 0.4 * d.x3,
    Utility.from_losses(false_positive="exp(0.5 * x4)", false_negative=1),
)

CREDIT = (
    "repaid ~ log(amount) + duration + checking + history + savings + purpose + age"
    " + installment_rate"
)
LENDING = Utility(true_positive="0.01 * duration * amount", false_positive="-0.3 * amount")

MARKETING = "subscribed ~ . - duration - contacts"
# A call costs 1, and a deposit earns 6, or 10 from a large balance.
CALLING = Utility(true_positive="5 + 4 * (balance > 1000)", false_positive=-1)

UNEVEN = Utility.from_cutoff("1 / (1 + exp(-x5 / 2))", b="10 * exp(x1 / 2)")
UNEVEN_LOGIT = normal_design(
    "a true logit", 5, lambda d: d.x1 - 0.7 * d.x2 + 0.5 * d.x3 + 0.3 * d.x4, UNEVEN
)
TWENTY_COVARIATES = normal_design(
    "20 covariates", 20, lambda d: 1.2 * d.x1 + d.x2**2 - 1 + d.x3 * d.x4, UNEVEN
)
