"""Shrinking toward another rule instead of toward a constant. This is our extension."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from musvmstat.core.description import Description
from musvmstat.core.phrases import Phrase
from musvmstat.core.rules import Corrected, Expansion, Rule
from musvmstat.core.sample import Sample
from musvmstat.estimators.estimator import Estimator, Fitted, Setting, Wrapper


@dataclass(frozen=True)
class Anchored(Wrapper):
    """Fit `inner` with the anchor's score as an offset. At mu = inf the anchor stands alone.

    Without an `anchor`, the sample brings an offset that was fitted once, elsewhere, and the
    rules are the corrections alone.
    """

    anchor: Estimator | None
    noun: str = "the logit"  # what to call the anchor

    def grid(self, sample: Sample) -> list[Setting]:
        grid = self.inner.grid(sample)
        return grid if len(grid) == 1 else [grid[0] | {"mu": np.inf}, *grid]

    def is_incumbent(self, setting: Setting) -> bool:
        return setting.get("mu") == np.inf

    def path(self, sample: Sample, settings: Sequence[Setting], *, final: bool) -> Sequence[Rule]:
        if self.anchor is None:
            return self._corrections(sample, settings, final)
        anchor = self.anchor.path(sample, self.anchor.grid(sample), final=final)[0]
        corrections = self._corrections(
            replace(sample, offset=anchor.score(sample)), settings, final
        )
        return [Corrected(anchor, correction, self.link) for correction in corrections]

    def describe(self, fitted: Fitted) -> Description:
        inner = self.inner.describe(fitted)
        moved = any(one.rule.certificate.was_solved for one in fitted.rule.components)
        method = Phrase(
            "The score is that of {anchor} plus a correction, and only the correction is "
            r"penalized. So a larger $\mu$ pulls the rule toward {anchor}.",
            anchor=self.noun,
        )
        return replace(
            inner,
            qualifiers=(*inner.qualifiers, f"anchored at {self.noun}"),
            method=(*inner.method, (method, "" if moved else "Here the correction is zero.")),
            advice="",
            anchor=self.noun,
        ).lacking(
            {
                "bounds": "Sun's theorems do not cover an anchor that was fitted to the same rows",
                "robustness": "a few outlying rows can move its anchor by any amount",
            }
        )

    def _corrections(self, sample: Sample, settings: Sequence[Setting], final: bool) -> list[Rule]:
        others = [setting for setting in settings if not self.is_incumbent(setting)]
        fitted = iter(self.inner.path(sample, others, final=final) if others else ())
        none = Expansion.constant(sample.X.shape[1], 0.0, "the anchor, unchanged")
        return [none if self.is_incumbent(setting) else next(fitted) for setting in settings]
