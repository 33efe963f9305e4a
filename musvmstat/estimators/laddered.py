"""A machine for two actions, made to choose among more. This is our extension.

A row enters once for each of its cutoffs c_k, with the payoffs of the two actions that meet there.
The machine's score f(x) - kappa_c c_k, with kappa_c >= 0, falls in k, and it is positive where
f(x) / kappa_c exceeds c_k. So that one number, which is on the cutoffs' scale, settles every step.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from musvmstat.core.description import Description
from musvmstat.core.parallel import Workers
from musvmstat.core.phrases import Phrase
from musvmstat.core.rules import CUTOFF, Averaged, Rule
from musvmstat.core.sample import Sample
from musvmstat.estimators.estimator import Fitted, Part, Setting, Support, Wrapper

_NEGLIGIBLE = 1e-6  # beside margins of 1


@dataclass(frozen=True)
class Laddered(Wrapper):
    """Fit `inner` to the copies of the rows it is given, so a fold never parts a row's copies."""

    def grid(self, sample: Sample) -> list[Setting]:
        return self.inner.grid(sample.copies()[0])

    def path(self, sample: Sample, settings: Sequence[Setting], *, final: bool) -> list[Rule]:
        rules = self.inner.path(sample.copies()[0], settings, final=final)
        return [Averaged((rule,), (1 / _unit(rule, sample),)) for rule in rules]

    def workers(self, sample: Sample) -> Workers:
        return self.inner.workers(sample.copies()[0])

    def frozen(self, sample: Sample, *, short_grids: bool = False) -> Self:
        return super().frozen(sample.copies()[0], short_grids=short_grids)

    def describe(self, fitted: Fitted) -> Description:
        inner = self.inner.describe(fitted)
        method = Phrase(
            "Each row enters that sum once for each of its cutoffs, as a choice between the two "
            "actions that meet there. The solution is then divided by the cutoff's coefficient."
        )
        note = Phrase("The score takes $c(x)$ = 1/2.")
        return replace(
            inner,
            method=(*inner.method, method),
            coefficient_note=(note, inner.coefficient_note),
            advice="",
        )

    def margins(self, setting: Setting) -> tuple[float, ...]:
        return ()  # they lie around each cutoff, not at fixed scores

    def support(self, part: Part) -> Support:
        copies, rows = part.sample.copies()
        found = self.inner.support(part._replace(positions=part.positions[rows], sample=copies))
        return found._replace(columns=found.columns | {"cutoff": found.sample.cutoff})


def _unit(rule: Rule, sample: Sample) -> float:
    """kappa_c. Without one, a number so small that every score lies beyond all cutoffs."""
    names = [str(column) for column in range(sample.X.shape[1])]
    kappa_c = rule.score_terms(names).get(CUTOFF, 0.0)
    if kappa_c > _NEGLIGIBLE:
        return kappa_c
    return max(_NEGLIGIBLE, float(np.abs(rule.score(sample)).min(initial=1.0)))
