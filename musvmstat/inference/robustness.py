"""How far contamination can move a score: Dumpert's Theorem 3.3, and a sharper bound.

If two distributions are within total variation t, the minimisers of an L-Lipschitz loss plus
(mu / 2) |f|^2 are within 2 t L kappa / mu of each other, where kappa^2 = sup K(x, x).
docs/localized.md has the proof and what it holds fixed.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.blend import Share
from musvmstat.core.errors import InputError
from musvmstat.core.rules import Expansion
from musvmstat.core.sample import Sample, losses
from musvmstat.core.targets import Quantile
from musvmstat.estimators.machine import Machine
from musvmstat.inference.arguments import Pair, check_psi_max, is_number, pair
from musvmstat.training.study import Part, Study


class _Radius(NamedTuple):
    """How far one problem's solution can move, in the norm of its kernel's space."""

    exact: float
    solver: float  # how far the fitted rule can be from the exact solution
    kappa: float


def robustness(study: Study, epsilon: Any, psi_max: Any) -> pd.DataFrame:
    machine = study.machine("robustness")
    if machine.intercept == "free":
        remedy = 'fit with intercept="penalized"' if "intercept" in study.call.arguments else ""
        raise study.refuse(
            "robustness",
            "with a free intercept no such bound exists, since any share of contamination can "
            f"move the intercept from one extreme to the other; {remedy or 'use musvm'}",
        )
    if machine.solver == "l1" or getattr(machine.loss, "costs", "utility") != "utility":
        raise study.refuse("robustness", "the bound is for musvm and quantile_svm")
    if study.anchor is not None:
        raise study.refuse(
            "robustness", "a few outlying rows can move a logit, and so its anchor, by any amount"
        )
    if not (is_number(epsilon) and 0 <= epsilon <= 0.5):
        raise InputError(
            f"epsilon must be a share from 0 to 0.5, such as 0.01; got {epsilon!r:.60}."
        )
    largest_loss = _largest_loss(study, psi_max)
    shares = study.shares(study.sample)
    radii = [
        _radius(machine, part, study.sample.take(share.rows), float(epsilon), largest_loss)
        for part, share in zip(study.parts, shares, strict=True)
    ]
    maxbias = np.array([radius.exact * radius.kappa for radius in radii])
    table = {
        "mu": [part.setting.get("mu", np.nan) for part in study.parts],
        "maxbias": maxbias,
        "dumpert": 2 * maxbias,  # his term for the region, with a largest weight of 1
        "certified": _certified(study, machine, shares, radii) if study.is_decision else np.nan,
        "guaranteed": _is_guaranteed(study, machine, psi_max) & np.isfinite(maxbias),
    }
    return pd.DataFrame(table, study.region_labels)


def _largest_loss(study: Study, psi_max: Any) -> float:
    if not study.is_decision:
        if psi_max is not None:
            raise InputError("psi_max bounds a decision's losses; leave it out for a quantile.")
        return np.nan
    sample = study.spec.estimator.learnable(study.sample)
    seen = Pair(*(float(psi.max()) for psi in losses(sample.payoff_table)))
    if psi_max is None:
        return max(seen)
    declared = pair("psi_max", psi_max)
    check_psi_max(declared, seen)
    return max(declared)


def _radius(machine: Machine, part: Part, seen: Sample, epsilon: float, psi_max: float) -> _Radius:
    """`seen` has every row in the region, for the supremum of a kernel that has none of its own."""
    certificate, mu = part.rule.certificate, part.setting.get("mu")
    if mu is None or certificate.multipliers is None:  # no problem was solved
        return _Radius(np.inf, 0.0, 1.0)
    if isinstance(machine.loss, Quantile):
        t, L = epsilon, max(machine.loss.level, 1 - machine.loss.level)
    else:
        # Weighted by psi, the hinge is a plain one under a tilted law, which moves by this much.
        mean_psi = np.average(part.sample.psi, weights=part.sample.weights)
        t, L = epsilon * psi_max / ((1 - epsilon) * mean_psi + epsilon * psi_max), 1.0
    z, scaling = np.zeros(1), part.rule.cutoff_scaling
    if scaling is not None:
        z = scaling.apply(np.array([0.0, -1.0]))  # a contaminating row may have any cutoff
    largest = part.rule.basis.diagonal(seen.X).max() + np.max(z**2) + _constant_term(machine)
    kappa = float(np.sqrt(largest))
    solver = np.sqrt(2 * max(certificate.gap, 0.0) * certificate.objective / mu)
    return _Radius(certificate.unit * 2 * t * L * kappa / mu, certificate.unit * solver, kappa)


def _constant_term(machine: Machine) -> float:
    return float(machine.intercept == "penalized")


def _diagonal(machine: Machine, rule: Expansion, sample: Sample) -> Array:
    return rule.basis.diagonal(sample.X) + rule.z(sample) ** 2 + _constant_term(machine)


def _certified(
    study: Study, machine: Machine, shares: list[Share], radii: list[_Radius]
) -> list[float]:
    """In each region, the share of the sample's decisions whose score cannot change sign."""
    sample, beta = study.sample, np.zeros(len(study.sample))
    for part, (rows, v), radius in zip(study.parts, shares, radii, strict=True):
        if np.isinf(radius.exact):
            beta[rows[v > 0]] = np.inf
        else:
            length = np.sqrt(_diagonal(machine, part.rule, sample.take(rows)))
            beta[rows] += v * length * (radius.exact + radius.solver)
    safe = (np.abs(study.scores) > beta) | (sample.dominant != 0)
    return [
        np.average(safe[rows], weights=sample.weights[rows])
        if sample.weights[rows].any()
        else np.nan
        for rows, _ in shares
    ]


def _is_guaranteed(study: Study, machine: Machine, psi_max: Any) -> bool:
    """Whether the fitted rows supplied nothing that the bound takes as given, tuning apart."""
    fixed_scales = not machine.standardize or len(study.set_aside) > 0
    fixed_regions = len(study.parts) == 1 or study.schema.by is not None or len(study.set_aside) > 0
    known_losses = psi_max is not None or not study.is_decision
    bounded_kernel = machine.kernel == "rbf"
    fixed_terms = not (study.model.encoder.state or study.schema.state)
    return fixed_scales and fixed_regions and known_losses and bounded_kernel and fixed_terms
