"""Fitted rules. Each gives a score for every row; a target turns scores into predictions."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy import special

from musvmstat.core.arrays import Array
from musvmstat.core.bases import Basis, SeriesBasis
from musvmstat.core.sample import Sample
from musvmstat.core.scaling import Scaling

Link = Literal["logit", "probit"]

# Where an action dominates, c(x) is 0 or 1 and its log-odds would be infinite.
_CUTOFF_FLOOR = 1e-15


@dataclass(frozen=True, eq=False)
class Certificate:
    """How well a rule solves its training problem."""

    objective: float
    gap: float  # relative distance to a proven bound; NaN where there is none
    converged: bool
    finish: str  # the method that produced the rule, in the summary's words
    norm: float = np.nan  # of the penalized part, without the intercept
    multipliers: Array | None = None  # signed; one for each of the loss's learnable rows
    unit: float = 1.0  # one unit of the solved problem's score, in the outcome's units


class Rule:
    @property
    def family(self) -> Hashable:
        """Rules of one family share work when they are scored together."""
        return id(self)

    @property
    def certificates(self) -> tuple[Certificate, ...]:
        """One for each problem that was solved for this rule, an anchor's apart."""
        raise NotImplementedError

    @classmethod
    def score_family(cls, rules: Sequence[Self], sample: Sample) -> Array:
        raise NotImplementedError

    def score(self, sample: Sample) -> Array:
        return self.score_family([self], sample)[0]


def score_all(rules: Sequence[Rule], sample: Sample) -> Array:
    """One row of scores a rule. A path of rules evaluates each kernel only once."""
    families = defaultdict(list)
    for position, rule in enumerate(rules):
        families[type(rule), rule.family].append(position)
    scores = np.empty((len(rules), len(sample)))
    for (kind, _), members in families.items():
        scores[members] = kind.score_family([rules[j] for j in members], sample)
    return scores


@dataclass(frozen=True, eq=False)
class Expansion(Rule):
    """f(x) = kappa_0 + g(x) + kappa_c z(x), where z is -c(x), scaled: Sun's (17) and its kin."""

    basis: Basis
    coef: Array
    kappa_0: float
    certificate: Certificate
    kappa_c: float = 0.0
    cutoff_scaling: Scaling | None = None  # None: the rule has no cutoff covariate

    @classmethod
    def constant(cls, width: int, score: float, reason: str) -> "Expansion":
        """The same score everywhere, for a sample with `width` features and no problem to solve."""
        certificate = Certificate(np.nan, 0.0, True, reason, norm=0.0)
        return cls(SeriesBasis(1, Scaling.identity(width)), np.zeros(width), score, certificate)

    @property
    def is_constant(self) -> bool:
        return not (self.coef.any() or self.kappa_c)

    @property
    def family(self) -> Hashable:
        return id(self.basis), id(self.cutoff_scaling)

    @property
    def certificates(self) -> tuple[Certificate, ...]:
        return (self.certificate,)

    def z(self, sample: Sample) -> Array:
        if self.cutoff_scaling is None:
            return np.zeros(len(sample))
        return self.cutoff_scaling.apply(-sample.cutoff)

    @classmethod
    def score_family(cls, rules: Sequence[Self], sample: Sample) -> Array:
        f = rules[0].basis.combine(sample.X, np.array([rule.coef for rule in rules]))
        f += np.outer([rule.kappa_c for rule in rules], rules[0].z(sample))
        f += np.array([[rule.kappa_0] for rule in rules])
        return f


@dataclass(frozen=True, eq=False)
class Threshold(Rule):
    """A probability model cut at c(x). The score is its index minus the index that gives c(x)."""

    index: Expansion
    link: Link

    @property
    def certificates(self) -> tuple[Certificate, ...]:
        return self.index.certificates

    def probability(self, sample: Sample) -> Array:
        return (special.expit if self.link == "logit" else special.ndtr)(self.index.score(sample))

    @classmethod
    def score_family(cls, rules: Sequence[Self], sample: Sample) -> Array:
        (rule,) = rules
        c = np.clip(sample.cutoff, _CUTOFF_FLOOR, 1 - _CUTOFF_FLOOR)
        bar = (special.logit if rule.link == "logit" else special.ndtri)(c)
        return (rule.index.score(sample) - bar)[None]


@dataclass(frozen=True, eq=False)
class Corrected(Rule):
    """An anchor's score o(x), plus a rule that was fitted with it as an offset."""

    anchor: Rule
    correction: Rule

    @property
    def family(self) -> Hashable:
        return id(self.anchor)

    @property
    def certificates(self) -> tuple[Certificate, ...]:
        return self.correction.certificates

    @classmethod
    def score_family(cls, rules: Sequence[Self], sample: Sample) -> Array:
        corrections = score_all([rule.correction for rule in rules], sample)
        return rules[0].anchor.score(sample) + corrections
