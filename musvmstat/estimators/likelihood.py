"""The logit or probit, cut at c(x): Sun's ML method (S.4.1)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from musvmstat.core.bases import SeriesBasis, monomials
from musvmstat.core.parallel import Workers
from musvmstat.core.rules import Certificate, Expansion, Link, Threshold
from musvmstat.core.sample import Sample
from musvmstat.core.scaling import Scaling
from musvmstat.estimators.estimator import Setting
from musvmstat.solvers.likelihood import maximize_likelihood

SEPARATED = "Newton's method; the classes are separable, so the coefficients have no finite value"
_THREADED_CELLS = 500_000


@dataclass(frozen=True)
class Likelihood:
    has_intercept: bool
    link: Link = "logit"
    degree: tuple[int, ...] = (1,)

    def grid(self, sample: Sample) -> list[Setting]:
        return [{"degree": degree} for degree in sorted(self.degree)]

    def path(self, sample: Sample, settings: Sequence[Setting], *, final: bool) -> list[Threshold]:
        if not sample.weights.all():
            sample = sample.take(sample.weights > 0)
        return [self.fit(sample, int(setting["degree"])) for setting in settings]

    def workers(self, sample: Sample) -> Workers:
        return "threads" if sample.X.size >= _THREADED_CELLS else "none"

    def fit(self, sample: Sample, degree: int) -> Threshold:
        phi = monomials(sample.X, degree)
        scaling = Scaling.learn(phi, sample.weights, centred=self.has_intercept)
        F = np.column_stack([np.full(len(sample), float(self.has_intercept)), scaling.apply(phi)])
        found = maximize_likelihood(F, sample.y, sample.weights, self.link)
        certificate = Certificate(
            objective=found.loss,
            gap=np.nan,
            converged=found.converged and not found.separated,
            finish=SEPARATED if found.separated else "Newton's method",
        )
        kappa_0 = float(found.coef[0]) * self.has_intercept
        index = Expansion(SeriesBasis(degree, scaling), found.coef[1:], kappa_0, certificate)
        return Threshold(index, self.link)
