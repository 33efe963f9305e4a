"""Figures about a fit that the summary, the plots and the report share."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.averages import Average, average
from musvmstat.core.bases import monomial_names, monomials
from musvmstat.core.parallel import generator
from musvmstat.core.rules import Expansion
from musvmstat.core.scaling import Scaling
from musvmstat.core.targets import class_margins
from musvmstat.estimators.likelihood import Likelihood
from musvmstat.estimators.machine import Machine
from musvmstat.inference.scored import constant_predictions
from musvmstat.learners.splits import pairs
from musvmstat.training.study import Study
from musvmstat.views.coefficients import CUTOFF, parametric_part
from musvmstat.views.support import support_of

_CELLS_FOR_SPREADS = 5_000_000


class Rival(NamedTuple):
    """Another rule's cross-validated payoff, and the fit's paired lead over it."""

    own: Average
    lead: Average


class Standing(NamedTuple):
    """The fit and its rivals on the same held-out rows."""

    rule: Average
    logit: Rival | None  # None for a quantile, and for the logit itself
    constants: tuple[Rival, ...]  # always -1 and always +1, or the constant quantile

    @property
    def better_constant(self) -> int:
        return int(np.argmax([rival.own.mean for rival in self.constants]))


def standing(study: Study) -> Standing:
    own, sample = study.held_out.payoffs, study.sample

    def rival(payoffs: Array) -> Rival:
        shared = np.where(np.isnan(own), np.nan, payoffs)
        return Rival(average(shared, sample), average(own - shared, sample))

    if not study.is_decision:
        return Standing(average(own, sample), None, (rival(_constant_quantile(study)),))
    logit = None if is_plain_logit(study) else rival(study.held_out_logit)
    constants = tuple(rival(sample.utility(action)) for action in (-1, 1))
    return Standing(average(own, sample), logit, constants)


def _constant_quantile(study: Study) -> Array:
    sample, target = study.sample, study.spec.target
    total, times = np.zeros(len(sample)), np.zeros(len(sample))
    for train, test in pairs(study.held_out.roles):
        (quantile,) = constant_predictions(target, sample.y[train], sample.weights[train])
        total[test] += target.payoff(np.full(len(test), quantile), sample.take(test))
        times[test] += 1
    return total / np.where(times > 0, times, np.nan)


def is_plain_logit(study: Study) -> bool:
    return study.spec.estimator == Likelihood(study.schema.has_intercept)


def is_machine(study: Study) -> bool:
    return isinstance(study.spec.estimator, Machine)


def has_margins(study: Study) -> bool:
    """Only then do support vectors tell anything: under the pinball loss every row is one."""
    return study.is_decision and is_machine(study)


def predictions(study: Study) -> Array:
    """The action, or the quantile, for each training row."""
    return study.model.target.predict(study.scores, study.sample)


def share(study: Study, values: Array) -> float:
    """The weighted mean over the training rows; of a condition, the share that meets it."""
    return float(np.average(values, weights=study.sample.weights))


def in_sample_payoff(study: Study, scores: Array) -> float:
    return average(study.model.target.payoff(scores, study.sample), study.sample).mean


def moved_parts(study: Study) -> int:
    """How many of an anchored fit's problems have a correction."""
    return sum(part.setting.get("mu", np.inf) < np.inf for part in study.parts)


def margins(study: Study) -> tuple[float, ...]:
    """The scores -q- and q+; none for a rule that has no margins."""
    if not has_margins(study):
        return ()
    positive, negative = class_margins(study.model.learnt.setting.get("rho", 0.5))
    return -negative, positive


def support_mask(study: Study) -> Array:
    """Which training rows are support vectors; none unless the fit is a machine."""
    mask = np.zeros(len(study.sample), dtype=bool)
    for part in study.parts if is_machine(study) else ():
        mask[support_of(study.spec.estimator, part).positions] = True
    return mask


def spreads(study: Study) -> pd.Series:
    """The standard deviation of what each coefficient multiplies; 0 if it is constant."""
    degree = 1 if study.is_localized else int(study.model.learnt.setting.get("degree", 1))
    names, rows = (
        monomial_names(study.model.encoder.names, degree),
        study.sample.weights.nonzero()[0],
    )
    if (most := _CELLS_FOR_SPREADS // (len(names) + 1)) < len(rows):
        rows = generator(0).choice(rows, most, replace=False)
    sample = study.sample.take(rows)
    columns = monomials(sample.X, degree)
    if study.is_decision:
        names, columns = [*names, CUTOFF], np.column_stack([columns, sample.cutoff])
    scale = Scaling.learn(columns, sample.weights, centred=True).scale
    spread = pd.Series(np.where(np.isfinite(scale), scale, 0.0), names)
    return spread[~spread.index.duplicated()]


def effects(study: Study, spread: pd.Series, rule: Expansion | None = None) -> pd.Series:
    """Coefficients times `spread`: how far one standard deviation of each term moves the score."""
    coefficients = parametric_part(study, rule)
    return coefficients * spread.reindex(coefficients.index)
