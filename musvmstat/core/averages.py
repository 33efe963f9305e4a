"""Weighted means with standard errors that respect clusters, time and repeated orderings."""

from typing import NamedTuple

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.sample import Sample


class Average(NamedTuple):
    mean: float
    se: float  # NaN with fewer than two independent units
    dof: int  # of the t distribution that goes with `se`


def average(values: Array, sample: Sample) -> Average:
    """The mean of one value a row, leaving out the rows where it is NaN (never scored)."""
    (mean,), (se,), dof = averages(values[None], sample)
    return Average(float(mean), float(se), dof)


def averages(values: Array, sample: Sample) -> tuple[Array, Array, int]:
    """The parts of `average` for each row of a matrix, whose NaNs fill whole columns."""
    kept = ~np.isnan(values[0]) & (sample.weights > 0)
    if not kept.any():
        unknown = np.full(len(values), np.nan)
        return unknown, unknown, 0
    means, influence = _centred(values, sample, kept)
    terms, dof = _variance_terms(influence, sample, kept)
    return means, _standard_errors(terms), dof


def joint_averages(values: Array, sample: Sample) -> tuple[Array, Array, int]:
    """The mean of each row of a matrix, the means' covariance, and its degrees of freedom.

    The diagonal holds the squares of the errors that `averages` gives.
    """
    kept = ~np.isnan(values[0]) & (sample.weights > 0)
    means, influence = _centred(values, sample, kept)
    terms, dof = _variance_terms(influence, sample, kept)
    return means, _covariance(terms), dof


def covariance_of_sums(influence: Array, sample: Sample) -> tuple[Array, int]:
    """The covariance of the sums of a matrix's rows, each of which sums to zero, and its dof."""
    kept = sample.weights > 0
    terms, dof = _variance_terms(influence[:, kept], sample, kept)
    return _covariance(terms), dof


def clusterings(sample: Sample, kept: Array | slice = slice(None)) -> list[Array]:
    """The cluster codes that enter a standard error: none, one or two arrays.

    With periods they enter only in a declared panel. A clustering with a single cluster says
    nothing, so it gives way to the other one, or to the periods.
    """
    if sample.periods is not None and not sample.has_units:
        return []
    given = [
        codes[kept] for codes in (sample.clusters, sample.second_clusters) if codes is not None
    ]
    varied = [codes for codes in given if np.ptp(codes) > 0]
    return varied if varied or sample.periods is not None else given[:1]


def _centred(values: Array, sample: Sample, kept: Array) -> tuple[Array, Array]:
    """The means, and each kept row's share of their errors."""
    influence = values.compress(kept, axis=1).astype(float, copy=False)
    share = sample.weights[kept] / sample.weights[kept].sum()
    # Not a matrix product, whose rounding could differ between equal rows.
    means = np.vecdot(influence, share)
    influence -= means[:, None]
    influence *= share
    return means, influence


def _variance_terms(influence: Array, sample: Sample, kept: Array) -> tuple[list[Array], int]:
    """One matrix A, for a covariance AA'; or, with two clusterings, three for AA' + BB' - CC'."""
    codes = clusterings(sample, kept)
    if not codes and sample.periods is not None:
        return _cosine_terms(_sums(influence, sample.periods[kept]))
    if len(codes) == 2:
        codes.append(codes[0] * (codes[1].max() + 1) + codes[1])
    if sample.orderings is not None and sample.cases is not None:
        orderings = sample.orderings[kept]
        found = [_pooled_term(influence, each, orderings) for each in codes or [sample.cases[kept]]]
    else:
        sums = [_sums(influence, each) for each in codes] or [influence]
        found = [(each, each.shape[1]) for each in sums]
    dof = min(count for _, count in found) - 1
    if dof < 1:
        return [np.full((len(influence), 1), np.nan)], 0
    return [term * np.sqrt(count / (count - 1)) for term, count in found], dof


def _sums(influence: Array, codes: Array) -> Array:
    unit = np.unique(codes, return_inverse=True)[1]
    return np.array([np.bincount(unit, row) for row in influence])


def _pooled_term(influence: Array, codes: Array, orderings: Array) -> tuple[Array, int]:
    """The variance term of a mean over orderings, and the number of distinct units in it.

    A unit that k orderings scored counts as if its k payoffs were perfectly correlated. Summing
    them first would give less, but omits that two units each train the rule that scores the other.
    """
    pairs = codes * (orderings.max() + 1) + orderings
    first = np.unique(pairs, return_index=True)[1]
    _, unit, times = np.unique(codes[first], return_inverse=True, return_counts=True)
    return _sums(influence, pairs) * np.sqrt(times[unit]), len(times)


def _cosine_terms(influence: Array) -> tuple[list[Array], int]:
    """The equal-weighted cosine (EWC) estimator of Lazarus, Lewis, Stock and Watson (2018)."""
    from scipy.fft import dct

    T = influence.shape[1]
    if T < 2:
        return [np.full((len(influence), 1), np.nan)], 0
    nu = max(1, int(0.4 * T ** (2 / 3)))
    return [dct(influence, norm="ortho")[:, 1 : nu + 1] * np.sqrt(T / nu)], nu


def _standard_errors(terms: list[Array]) -> Array:
    """Two clusterings give Cameron, Gelbach and Miller's error, but no less than either alone."""
    variances = [np.vecdot(term, term) for term in terms]
    if len(terms) == 1:
        return np.sqrt(variances[0])
    first, second, both = variances
    return np.sqrt(np.max([first + second - both, first, second], axis=0))


def _covariance(terms: list[Array]) -> Array:
    if len(terms) == 1:
        return terms[0] @ terms[0].T
    # A difference of matrices need not be a covariance: drop its negative eigenvalues.
    se = _standard_errors(terms)
    first, second, both = (np.atleast_2d(term @ term.T) for term in terms)
    scale = np.where(se > 0, se, 1)
    values, vectors = np.linalg.eigh((first + second - both) / np.outer(scale, scale))
    root = vectors * np.sqrt(values.clip(0))
    lengths = np.linalg.norm(root, axis=1)
    root *= (se / np.where(lengths > 0, lengths, 1))[:, None]
    covariance = root @ root.T
    np.fill_diagonal(covariance, se**2)
    return covariance
