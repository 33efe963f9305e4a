"""What each of several rules earns out of sample, and how it stands against the others."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.errors import InputError
from musvmstat.inference import arguments, caveats, intervals, matching
from musvmstat.inference.caveats import Caveat
from musvmstat.inference.contest import Contest, Entrants
from musvmstat.inference.sampling import count_rows
from musvmstat.inference.scored import Scored
from musvmstat.inference.seed_effect import TOLERATED, enough_repeats, seed_effect
from musvmstat.inference.standings import standings


@dataclass(frozen=True, eq=False)
class Compared:
    """A pickle from release 1.0.0 has only the fields without a default."""

    table: pd.DataFrame  # the rules as they were given, then the constant ones
    baseline: str
    constants: tuple[str, ...]
    level: float
    nobs: int  # rows scored
    method: str
    caveats: tuple[Caveat, ...]
    contest: Contest | None = None
    is_resampled: bool = False  # if not, the adjustments are Holm's and Bonferroni's


def compare_studies(
    rules: Mapping[str, Any],
    newdata: Any = None,
    baseline: str | None = None,
    level: float = 0.95,
    start: Any = None,
    step: int | None = None,
    window: int | None = None,
    *,
    most_repeats: int = 1,
    utility: Any = None,
    weights: Any = None,
    data: pd.DataFrame | None = None,
) -> Compared:
    """A comparison for a report: with the orderings that the seed's effect calls for, up to a most.

    `rules` has studies and outside rules, and `data` is the frame of the first study.
    """
    entrants = Entrants(rules, utility, weights, data)
    baseline = _baseline(entrants, baseline)

    def effect_of(repeats: int) -> float:
        found = entrants.score(None, start, step, window, repeats)
        return largest_seed_effect(found, baseline)

    repeats = 1
    if most_repeats > 1 and entrants.score(newdata, start, step, window, 1).is_shuffled:
        repeats = enough_repeats(effect_of, most_repeats)
    return compare_entrants(entrants, newdata, baseline, level, start, step, window, repeats)


def compare_entrants(
    entrants: Entrants,
    newdata: Any,
    baseline: str | None,
    level: float,
    start: Any,
    step: Any,
    window: Any,
    repeats: Any,
) -> Compared:
    """The baseline is the first rule unless it is named. Caveats are values, not warnings."""
    level = arguments.probability("level", level, 0.95)
    baseline = _baseline(entrants, baseline)
    contest = entrants.score(newdata, start, step, window, repeats)
    rules, names = contest.rules, list(contest.rules)
    table = pd.DataFrame([_row(rule, rules[baseline], level) for rule in rules.values()], names)
    found = standings(list(rules.values()), names.index(baseline), contest.horizon, contest.seed)
    table["p_value"], table["p_adjusted"] = found.p_values, found.p_adjusted
    table["in_best_set"] = found.best_set_p_values >= 1 - level
    notes = [
        *contest.caveats,
        *_interval_caveats(entrants, rules, baseline),
        *seed_caveats(contest, largest_seed_effect(contest, baseline)),
    ]
    if entrants.utility is not None and entrants.fits:
        text = "Each fit decided by its own payoffs, and all were scored by those of utility=."
        notes.append(Caveat(text, warning=False))
    return Compared(
        table=table,
        baseline=baseline,
        constants=tuple(entrants.constants),
        level=level,
        nobs=count_rows(contest.sample),
        method=contest.method,
        caveats=tuple(notes),
        contest=contest,
        is_resampled=found.is_resampled,
    )


def largest_seed_effect(contest: Contest, baseline: str) -> float:
    """How far the seed moves a difference from the baseline, in its standard errors."""
    base = contest.rules[baseline]
    return max(
        seed_effect(rule.payoffs - base.payoffs, contest.sample) for rule in contest.rules.values()
    )


def seed_caveats(contest: Contest, effect: float) -> Iterator[Caveat]:
    if not contest.is_shuffled:
        return
    if contest.repeats == 1:
        text = (
            "These figures rest on one ordering of the rows, and another seed may change what they "
            "show. Pass repeats=10 or so before you quote them."
        )
    else:
        text = f"Another seed would move a difference by up to about {effect:.2f} standard errors."
        if effect > TOLERATED:
            text += " More repeats would lessen that."
    yield Caveat(text, warning=False)


def _baseline(entrants: Entrants, given: Any) -> str:
    """The baseline's name, once the rules are known to be comparable."""
    matching.check_targets({name: study.target for name, study in entrants.fits.items()})
    if taken := [name for name in entrants.constants if name in entrants.rules]:
        raise InputError(f'"{taken[0]}" is the name of a constant rule; call that rule otherwise.')
    names = [*entrants.rules, *entrants.constants]
    baseline = names[0] if given is None else str(given)
    if baseline not in names:
        listed = ", ".join(f'"{name}"' for name in names)
        raise InputError(f"baseline must be one of {listed}; got {baseline!r:.60}.")
    return baseline


def _row(rule: Scored, baseline: Scored, level: float) -> dict[str, float]:
    lead = intervals.Interval(0.0, np.nan, np.nan, np.nan)
    if rule is not baseline:
        lead = intervals.difference(rule, baseline, (1 - level) / 2)
    return {
        "mean_utility": rule.mean,
        "difference": lead.estimate,
        "se": lead.se,
        "lower": lead.lower,
        "upper": lead.upper,
        "disagreements": count_rows(rule.sample, intervals.disagreements(rule, baseline)),
        **(rule.rates or {"action_rate": np.nan}),
    }


def _interval_caveats(
    entrants: Entrants, rules: dict[str, Scored], baseline: str
) -> Iterator[Caveat]:
    base = rules[baseline]
    yield from caveats.few_units(base.sample)
    yield from caveats.few_disagreements_with(baseline, rules)
    if base.target.actions:
        constants = [rules[name] for name in entrants.constants]
        constant = max(constants, key=lambda rule: rule.mean)
        name = min(entrants.rules, key=lambda name: caveats.exposure(rules[name], constant).errors)
        subject = f'The interval for "{name}"'
        yield from caveats.few_errors(rules[name], constant, subject, "Score more rows.")
        if entrants.utility is None:  # realised payoffs show in hindsight which action dominated
            yield from caveats.free_gain(constants)
