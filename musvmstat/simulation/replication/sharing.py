"""Solving once the cross-validation problems that several of the paper's cells have in common.

Two facts do it. Methods whose rows weigh the same pose the same problem: under Preference 1 the
L2-SVM, the CS-SVM and the MU-SVM all do. And with a free intercept rho only rescales mu and moves
the threshold: with m = (q+ + q-) / 2 and d = (q+ - q-) / 2, the fit is d + m h, where h is the fit
for rho = 1/2 at m mu.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from musvmstat.core.rules import Expansion, Rule
from musvmstat.core.sample import Sample
from musvmstat.core.targets import class_margins
from musvmstat.estimators.estimator import Estimator, Setting
from musvmstat.estimators.machine import Machine

Solved = dict[Hashable, dict[Hashable, Any]]  # by problem, then by setting


@dataclass(frozen=True, eq=False)
class Sharing(Estimator):
    """`inner`, but for fold fits that `solved` holds. One `solved` serves one X, y and penalty."""

    inner: Machine
    solved: Solved
    upcoming: tuple[float, ...]  # values of rho to solve for now: a longer path costs little more

    def grid(self, sample: Sample) -> list[Setting]:
        return self.inner.grid(sample)

    def path(self, sample: Sample, settings: Sequence[Setting], *, final: bool) -> Sequence[Rule]:
        if final:
            return self.inner.path(sample, settings, final=True)
        known = self.solved.setdefault(self._problem(sample), {})
        if any(_key(_symmetric(setting)) not in known for setting in settings):
            wanted = [_symmetric(s | {"rho": rho}) for s in settings for rho in self.upcoming]
            missing = {_key(s): s for s in wanted if _key(s) not in known}
            rules = self.inner.path(sample, list(missing.values()), final=False)
            known.update(zip(missing, rules, strict=True))
        return [_shifted(known[_key(_symmetric(s))], s["rho"]) for s in settings]

    def _problem(self, sample: Sample) -> Hashable:
        _, lo, hi = self.inner.loss.loss(sample, 0.5)
        cutoff = sample.cutoff.tobytes() if self.inner.include_cutoff else None
        return sample.X.tobytes(), (lo + hi).round(14).tobytes(), cutoff


def _symmetric(setting: Setting) -> Setting:
    return setting | {"mu": setting["mu"] * sum(class_margins(setting["rho"])) / 2, "rho": 0.5}


def _shifted(h: Expansion, rho: float) -> Expansion:
    """h + d / m, which has the sign of d + m h."""
    return h if rho == 0.5 else replace(h, kappa_0=h.kappa_0 + 1 - 2 * rho)


def _key(setting: Setting) -> Hashable:
    return tuple(setting.items())
