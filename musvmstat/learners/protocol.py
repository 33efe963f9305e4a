"""What training may ask of a learner, and what a learner hands back."""

from dataclasses import dataclass
from typing import Any, Protocol

from musvmstat.core.arrays import Array
from musvmstat.core.parallel import Execution
from musvmstat.core.rules import Rule
from musvmstat.core.sample import Sample
from musvmstat.estimators.estimator import Setting


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What a rule earned on rows that it was not fitted to."""

    roles: Array  # see learners.splits
    payoffs: Array  # one a row; NaN for a row that no split held out


@dataclass(frozen=True, eq=False)
class Tuning:
    """A cross-validated search. Arrays have one entry a candidate."""

    candidates: tuple[Setting, ...]
    mean: Array  # held-out payoff
    se: Array
    accuracy: Array | None  # where it, and not the payoff, selects
    deviance: Array | None  # likewise
    best: int
    one_se: int
    chosen: int
    select: str
    held_out: HeldOut  # of the chosen candidate
    uncertified: int  # fold fits that missed their tolerance

    @property
    def varied(self) -> list[str]:
        """The parameters that take more than one value."""
        return [name for name in self.candidates[0] if len(self.values(name)) > 1]

    def values(self, name: str) -> list[float]:
        return sorted({candidate[name] for candidate in self.candidates})

    @property
    def edges(self) -> dict[str, str]:
        """Each parameter whose choice is the "smallest" or "largest" of a grid that could go on."""
        chosen, edges = self.candidates[self.chosen], {}
        if chosen.get("mu") == float("inf"):
            return {}
        for name in self.varied:
            values = self.values(name)
            if chosen[name] == values[-1]:
                edges[name] = "largest"
            elif chosen[name] == values[0] and (name, chosen[name]) != ("degree", 1):
                edges[name] = "smallest"
        return edges


@dataclass(frozen=True, eq=False)
class Penalties:
    """A choice by in-sample utility minus a penalty. Arrays have one entry a candidate."""

    candidates: tuple[Setting, ...]
    utility: Array
    penalty: Array
    draws: int  # simulations behind each penalty

    @property
    def chosen(self) -> int:
        """The simplest candidate that is best but for rounding."""
        net = self.utility - self.penalty
        return int((net >= net.max() - 1e-12 * abs(net).max()).argmax())


@dataclass(frozen=True, eq=False)
class Learnt:
    rule: Rule
    setting: Setting
    tuning: Tuning | None  # None: there was one candidate, or `penalties` chose
    penalties: Penalties | None = None


class Learner(Protocol):
    @property
    def inner(self) -> Any:
        """The learner or estimator that this one wraps."""

    def learn(self, sample: Sample, seed: int, execution: Execution) -> Learnt: ...

    def held_out(self, sample: Sample, learnt: Learnt, seed: int, execution: Execution) -> HeldOut:
        """Cross-validated payoffs of what `learn` chose, computed now if `learn` had no need."""
