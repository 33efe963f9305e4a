"""Spending a budget on the rows that gain most for their cost, and what each share would earn."""

from typing import NamedTuple

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.averages import average
from musvmstat.core.sample import Sample
from musvmstat.inference.expected_gain import expected_gain, held_out_gain
from musvmstat.training.study import Study

_CURVE_STEPS = 50


class BudgetCurve(NamedTuple):
    """What acting on the best-ranked rows earned. Arrays have one entry for each share."""

    share: Array
    utility: Array
    se: Array  # of the gain over acting on no row
    unconstrained: float  # the share whose expected gain is positive


def spend(gain: Array, cost: Array, budget: float) -> Array:
    """Which rows to act on: by gain for each unit of cost, skipping any that no longer fits.

    Ties go to the larger gain, and then to the earlier row.
    """
    worthy = np.flatnonzero((gain > 0) & (cost <= budget))
    with np.errstate(divide="ignore", over="ignore"):
        order = worthy[np.lexsort([-gain[worthy], -gain[worthy] / cost[worthy]])]
    chosen, spent = [], 0.0
    for row, price in zip(order.tolist(), cost[order].tolist(), strict=True):
        if spent + price <= budget:
            chosen.append(row)
            spent += price
    acts = np.zeros(len(gain), dtype=bool)
    acts[chosen] = True
    # A sum in the rows' own order may round up where the sum in ours did not.
    while cost[acts].sum() > budget:
        acts[next(row for row in reversed(chosen) if acts[row] and cost[row] > 0)] = False
    return acts


def budget_curve(study: Study, unseen: Sample | None = None) -> BudgetCurve:
    """On new rows, or else on training rows that are ranked by rules fitted without them."""
    if unseen is None:
        positions, gain = held_out_gain(study)
        unseen = study.sample.take(positions)
    else:
        gain = expected_gain(study, unseen)
    w = unseen.weights / unseen.weights.sum()
    # Rows of equal gain are acted on in equal part, so that their order plays no role.
    _, rank = np.unique(-gain, return_inverse=True)
    mass = np.bincount(rank, w)
    before, own = (np.cumsum(mass) - mass)[rank], np.maximum(mass[rank], np.finfo(float).tiny)
    idle = unseen.utility(-1.0)
    realised, shares = unseen.utility(1.0) - idle, np.linspace(0, 1, _CURVE_STEPS + 1)
    found = [average(np.clip(share - before, 0, own) / own * realised, unseen) for share in shares]
    means, errors, _ = np.array(found).T
    return BudgetCurve(shares, w @ idle + means, errors, float(w @ (gain > 0)))
