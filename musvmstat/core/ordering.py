"""An order of the rows that their content alone decides."""

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.sample import Sample
from musvmstat.core.scaling import Scaling

_DECIMALS = 9  # beyond them, a change of units moves a standardized value by rounding


def order_by_content(sample: Sample) -> tuple[Array, Array]:
    """The rows' positions, and y with a sign that does not depend on which class is positive.

    The order does not change with that sign, with the order given, or with a column's origin or
    units. Only rows that are alike in all respects are left as they came.
    """
    scaling = Scaling.learn(sample.X, np.ones(len(sample)), centred=True)
    key = np.zeros(len(sample))
    for j, column in enumerate(sample.X.T):
        z = (column - scaling.center[j]) / scaling.scale[j]
        # Irrational multiples give different rows different sums.
        key += z * _sign(np.mean(z * z * z)) * (2 + np.sin(j + 1))
    y = sample.y * _sign(sample.y.mean() or np.mean(sample.y * np.tanh(key)))
    ties = [] if sample.payoffs is None else [sample.psi]
    return np.lexsort([*ties, sample.weights, y, key]), y


def _sign(value: float) -> float:
    return -1.0 if round(value, _DECIMALS) < 0 else 1.0
