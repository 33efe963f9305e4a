"""What a learner may ask of an estimator."""

from collections.abc import Sequence
from typing import Protocol

from musvmstat.core.parallel import Workers
from musvmstat.core.rules import Rule
from musvmstat.core.sample import Sample

# Values of the tuning parameters, such as {"mu": 0.01, "rho": 0.5}.
Setting = dict[str, float]


class Estimator(Protocol):
    def grid(self, sample: Sample) -> list[Setting]:
        """The candidates, simplest first. Raises if the sample is past a limit."""

    def path(self, sample: Sample, settings: Sequence[Setting], *, final: bool) -> Sequence[Rule]:
        """A rule for each setting. One that is not `final` only scores a held-out fold."""

    def workers(self, sample: Sample) -> Workers:
        """Which workers, if any, would speed up the folds of this sample."""
