"""Seeded problems of the kinds that real data poses and that trouble solvers."""

from dataclasses import replace

import numpy as np

from tests.oracles import hinge_problem, pinball_problem


def _dummies(rng, n):
    """Every level of each factor, so the columns of each sum to the intercept."""
    return np.hstack([np.eye(m)[rng.integers(m, size=n)] for m in rng.integers(2, 6, 3)])


def _collinear(rng, n):
    X = rng.normal(size=(n, 3))
    nearly = X[:, 1] + 1e-7 * rng.normal(size=n)
    return np.column_stack([X, X[:, 0], X.sum(axis=1), nearly, np.ones(n), np.zeros(n)])


FEATURES = {
    "normal": lambda rng, n: rng.normal(size=(n, rng.integers(1, 12))),
    "dummies": _dummies,
    "ties": lambda rng, n: rng.integers(3, size=(n, 2)).astype(float),
    "repeated rows": lambda rng, n: rng.normal(size=(7, 4))[rng.integers(7, size=n)],
    "collinear": _collinear,
    "wide": lambda rng, n: rng.normal(size=(min(n, 40), rng.choice([45, 150]))),
    "rare dummies": lambda rng, n: (rng.random((n, 12)) < 2 / n).astype(float),
    "heavy tails": lambda rng, n: rng.standard_cauchy((n, 4)),
    "raw monomials": lambda rng, n: rng.uniform(0, 4, (n, 1)) ** np.arange(1, 7),
    "mixed units": lambda rng, n: rng.normal(1, 1, (n, 4)) * [1e-4, 1, 30, 1e4],
    "no feature": lambda rng, n: np.empty((n, 0)),
}
OUTCOMES = ("noisy", "separable", "no signal", "rare", "tiny weights", "offset", "cauchy", "counts")
INTERCEPTS = ("free", "penalized", "none")


def odd_problem(features, outcome, intercept, seed, n):
    rng = np.random.default_rng(seed)
    F = FEATURES[features](rng, n)
    n = len(F)
    index = F @ (rng.normal(size=F.shape[1]) / (F.std(axis=0) + 0.1))
    index -= np.median(index)
    if outcome in ("cauchy", "counts"):
        y = index + rng.standard_cauchy(n) if outcome == "cauchy" else rng.poisson(1, n) * 1.0
        return F, pinball_problem(y, rng.choice([0.02, 0.5, 0.9]), intercept)
    latent = index * (outcome != "no signal") + rng.logistic(size=n) * (outcome != "separable")
    y = np.where(latent > (np.sort(latent)[-2:].mean() if outcome == "rare" else 0), 1, -1)
    psi = 10 ** rng.uniform(-12, 0, n) if outcome == "tiny weights" else np.ones(n)
    z = [None, rng.normal(size=n), np.sign(index), -index][rng.integers(4)]
    problem = hinge_problem(y, psi, z, intercept, rho=rng.choice([0.5, 0.5, 0.1, 0.7]))
    return F, replace(problem, r=problem.r - index) if outcome == "offset" else problem
