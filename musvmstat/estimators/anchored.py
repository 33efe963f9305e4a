"""Shrinking toward another rule instead of toward a constant. This is our extension."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from musvmstat.core.parallel import Workers
from musvmstat.core.rules import Corrected, Expansion, Rule
from musvmstat.core.sample import Sample
from musvmstat.estimators.estimator import Estimator, Setting


@dataclass(frozen=True)
class Anchored:
    """Fit `inner` with the anchor's score as an offset. At mu = inf the anchor stands alone.

    Without an `anchor`, the sample brings an offset that was fitted once, elsewhere, and the
    rules are the corrections alone.
    """

    inner: Estimator
    anchor: Estimator | None

    def grid(self, sample: Sample) -> list[Setting]:
        grid = self.inner.grid(sample)
        return grid if len(grid) == 1 else [grid[0] | {"mu": np.inf}, *grid]

    def path(self, sample: Sample, settings: Sequence[Setting], *, final: bool) -> Sequence[Rule]:
        if self.anchor is None:
            return self._corrections(sample, settings, final)
        anchor = self.anchor.path(sample, self.anchor.grid(sample), final=final)[0]
        corrections = self._corrections(
            replace(sample, offset=anchor.score(sample)), settings, final
        )
        return [Corrected(anchor, correction) for correction in corrections]

    def workers(self, sample: Sample) -> Workers:
        return self.inner.workers(sample)

    def frozen(self, sample: Sample, *, short_grids: bool) -> "Anchored":
        inner: Any = self.inner
        return replace(self, inner=inner.frozen(sample, short_grids=short_grids))

    def _corrections(self, sample: Sample, settings: Sequence[Setting], final: bool) -> list[Rule]:
        finite = [setting for setting in settings if np.isfinite(setting["mu"])]
        fitted = iter(self.inner.path(sample, finite, final=final) if finite else ())
        none = Expansion.constant(sample.X.shape[1], 0.0, "the anchor, unchanged")
        return [next(fitted) if np.isfinite(setting["mu"]) else none for setting in settings]
