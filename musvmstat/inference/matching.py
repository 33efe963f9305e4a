"""The rows that several fits share, and the checks that they face the same problem on them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.sample import Sample
from musvmstat.core.target import Target
from musvmstat.inputs.rows import Rows

# Two spellings of one payoff differ by rounding.
_ROUNDING = 1e-9
_OTHER_DATA = "Fit them to the same data, or pass newdata=."


def check_targets(targets: Mapping[str, Target]) -> None:
    for (first, one), (name, other) in pairwise(targets.items()):
        if one.aim != other.aim:
            raise InputError(
                f'Cannot compare "{first}", which predicts {one.aim}, with "{name}", which '
                f"predicts {other.aim}. Compare fits that aim at the same thing."
            )


def common_positions(rows: Mapping[str, Rows]) -> dict[str, Array]:
    """Where each fit has the rows that are complete for all, in the order of the first.

    Frames with one index are matched by position, and others by their row labels.
    """
    first, *others = rows.values()
    if all(other.index.equals(first.index) for other in others):
        keys = [pd.Index(np.flatnonzero(each.complete)) for each in rows.values()]
    else:
        keys = [each.frame.index for each in rows.values()]
        if not all(key.is_unique for key in keys):
            raise InputError(
                "The fits were made from different frames, and repeated row labels keep them from "
                f"being matched. {_OTHER_DATA}"
            )
    common = reduce(lambda kept, key: kept[kept.isin(key)], keys)
    if not len(common):
        raise InputError(f"No row is complete for all the fits. {_OTHER_DATA}")
    return {name: key.get_indexer(common) for name, key in zip(rows, keys, strict=True)}


def common_sample(samples: Mapping[str, Sample], *, same_weights: bool) -> Sample:
    """The rows' outcomes and payoffs, with the weights, clusters and periods that any fit names."""
    (first, sample), *others = samples.items()
    for name, other in others:
        _check_outcomes(f'"{first}" and "{name}"', sample, other)
    weights = {n: s.weights / s.weights.max() for n, s in samples.items() if np.ptp(s.weights)}
    clusters = {
        n: pd.factorize(s.clusters)[0] for n, s in samples.items() if s.clusters is not None
    }
    periods = {n: s.periods for n, s in samples.items() if s.periods is not None}
    ranks = {name: np.unique(codes, return_inverse=True)[1] for name, codes in periods.items()}
    if same_weights:
        _check_agreement("weights", weights, ", or pass weights= to say which count")
    _check_agreement("cluster", clusters)
    _check_agreement("time", ranks)
    return replace(
        sample,
        weights=next(iter(weights.values()), sample.weights),
        clusters=next(iter(clusters.values()), None),
        second_clusters=next(
            (s.second_clusters for s in samples.values() if s.second_clusters is not None), None
        ),
        has_units=any(s.has_units for s in samples.values()),
        periods=next(iter(periods.values()), None),
        folds=next((s.folds for s in samples.values() if s.folds is not None), None),
    )


def _check_outcomes(names: str, one: Sample, other: Sample) -> None:
    if one.payoffs is not None and np.array_equal(one.y, -other.y):
        raise InputError(
            f"{names} code the outcome in opposite ways, so +1 is not the same action for both. "
            "Fit them with the same positive=."
        )
    if differ := int((one.y != other.y).sum()):
        raise InputError(
            f"{names} have different outcomes in {differ:,} of their {len(one):,} common rows. "
            "Fit them to the same outcome of the same data."
        )


def check_payoffs(samples: Mapping[str, Sample]) -> None:
    for (first, one), (name, other) in pairwise(samples.items()):
        if one.payoffs is None:
            return
        gaps = np.abs(one.payoffs - other.payoff_table).max(axis=1)
        if differ := int((gaps > _ROUNDING * np.abs(one.payoffs).max(axis=1)).sum()):
            raise InputError(
                f'"{first}" and "{name}" have different utilities: their payoffs differ in '
                f"{differ:,} of {len(one):,} rows, so what they earn is not comparable. Pass "
                "utility= to score both by the same payoffs."
            )


def _check_agreement(argument: str, columns: Mapping[str, Array], advice: str = "") -> None:
    names = list(columns)
    for name in names[1:]:
        if not np.allclose(columns[names[0]], columns[name], rtol=_ROUNDING, atol=0):
            raise InputError(
                f'"{names[0]}" and "{name}" were given different {argument}=, so there is no one '
                f"way to score them. Give both the same{advice}."
            )
