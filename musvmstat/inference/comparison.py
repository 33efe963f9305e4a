"""Several rules on the same unseen rows: what each earns, and its paired lead over a baseline."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.sample import Sample
from musvmstat.inference import arguments, caveats, forward, intervals, matching
from musvmstat.inference.assessment import constant_names, describe_errors
from musvmstat.inference.caveats import Caveat
from musvmstat.inference.holdout import constants_on, with_weight
from musvmstat.inference.schedules import schedule
from musvmstat.inference.scored import Scored, constant_rules
from musvmstat.training.study import Study, load_frame


@dataclass(frozen=True, eq=False)
class Compared:
    table: pd.DataFrame  # the fits first, then the constant rules
    baseline: str
    constants: tuple[str, ...]  # the names of the rows that are not fits
    level: float
    nobs: int  # rows scored
    is_decision: bool
    action: str  # the name of +1, whose share is `action_rate`
    method: str
    caveats: tuple[Caveat, ...]


# The fits' rules, then the constant ones; how they were scored; and what to know of that.
_Scoring = tuple[list[Scored], str, list[Caveat]]


def compare_studies(
    studies: Mapping[str, Study],
    newdata: Any = None,
    baseline: str | None = None,
    level: float = 0.95,
    start: Any = None,
    step: int | None = None,
    window: int | None = None,
) -> Compared:
    """The baseline is the first fit unless it is named. Caveats are values, not warnings."""
    level = arguments.probability("level", level, 0.95)
    if not studies:
        raise InputError('There is no fit to compare. Give a dict, such as {"logit": fit}.')
    matching.check_targets({name: study.spec.target for name, study in studies.items()})
    first = next(iter(studies.values()))
    constants = constant_names(first)
    names = [*studies, *constants]
    if taken := [name for name in constants if name in studies]:
        raise InputError(f'"{taken[0]}" is the name of a constant rule; call that fit otherwise.')
    baseline = names[0] if baseline is None else str(baseline)
    if baseline not in names:
        listed = ", ".join(f'"{name}"' for name in names)
        raise InputError(f"baseline must be one of {listed}; got {baseline!r:.60}.")
    if newdata is None:
        scored, method, notes = _going_forward(studies, start, step, window)
    elif any(argument is not None for argument in (start, step, window)):
        raise InputError("start, step and window shape forward validation; drop them or newdata.")
    else:
        types = {k: v for study in studies.values() for k, v in study.schema.types.items()}
        scored, method, notes = _on_new_rows(studies, load_frame(newdata, types))
    rules = dict(zip(names, scored, strict=True))
    table = pd.DataFrame([_row(rule, rules[baseline], level) for rule in scored], index=names)
    return Compared(
        table=table,
        baseline=baseline,
        constants=tuple(constants),
        level=level,
        nobs=len(scored[0].sample),
        is_decision=first.is_decision,
        action=constants[-1].removeprefix("always "),
        method=method + describe_errors(scored[0].sample),
        caveats=(*notes, *_interval_caveats(rules, list(studies), baseline)),
    )


def _row(rule: Scored, baseline: Scored, level: float) -> dict[str, float]:
    lead = intervals.Interval(0.0, np.nan, np.nan, np.nan)
    if rule is not baseline:
        lead = intervals.difference(rule, baseline, (1 - level) / 2)
    positive = rule.predictions > 0
    rate = np.average(positive, weights=rule.sample.weights) if rule.target.actions else np.nan
    return {
        "mean_utility": rule.mean,
        "difference": lead.estimate,
        "se": lead.se,
        "lower": lead.lower,
        "upper": lead.upper,
        "disagreements": int(intervals.disagreements(rule, baseline).sum()),
        "action_rate": float(rate),
    }


def _on_new_rows(studies: Mapping[str, Study], frame: pd.DataFrame) -> _Scoring:
    read = {name: study.read(frame, outcome=True) for name, study in studies.items()}
    samples = {name: sample for name, (_, sample) in read.items()}
    positions = matching.common_positions({name: rows for name, (rows, _) in read.items()})
    notes = [*caveats.incomplete(len(next(iter(positions.values()))), len(frame))]
    common, positions = _shared(samples, positions)
    rules = []
    for name, study in studies.items():
        own = samples[name].take(positions[name])
        rules.append(Scored(study.spec.target, common, study.model.predict(own)))
        notes += caveats.seen_in_training(study.sample, own)
        notes += caveats.design_lost(study, common, weighted=bool(np.ptp(common.weights)))
    rules += constants_on(next(iter(studies.values())), common)
    return rules, f"Scored on the same {len(common):,} new rows.", list(dict.fromkeys(notes))


def _going_forward(studies: Mapping[str, Study], start: Any, step: Any, window: Any) -> _Scoring:
    samples = {name: study.sample for name, study in studies.items()}
    positions = matching.common_positions({name: study.rows for name, study in studies.items()})
    shared, notes = len(next(iter(positions.values()))), []
    if shared < (most := max(map(len, samples.values()))):
        text = f"The fits share {shared:,} complete rows, of up to {most:,}; only those were used."
        notes.append(Caveat(text))
    notes += caveats.defined_by_sample(next(iter(studies.values())))
    common, positions = _shared(samples, positions)
    specs = [study.spec for study in studies.values()]
    horizon = max(spec.horizon for spec in specs)
    plan = schedule(common, specs[0].seed, horizon, start, step, window)
    scored, walks = common.take(plan.scored), []
    for name, study in studies.items():
        try:
            walks.append(forward.walk(study, positions[name], common, [plan]))
        except InputError as error:
            raise InputError(f'Cannot score "{name}". {error}') from None
    rules = [Scored(specs[0].target, scored, walk.predictions) for walk in walks]
    rules += constant_rules(specs[0].target, scored, walks[0].constants)
    return rules, plan.describe(), notes


def _shared(
    samples: Mapping[str, Sample], positions: Mapping[str, Array]
) -> tuple[Sample, dict[str, Array]]:
    """The common rows that carry weight, and where each fit has them."""
    common = matching.common_sample({name: samples[name].take(positions[name]) for name in samples})
    counted = common.weights > 0
    return with_weight(common), {name: rows[counted] for name, rows in positions.items()}


def _interval_caveats(rules: dict[str, Scored], fits: list[str], baseline: str) -> Iterator[Caveat]:
    base = rules[baseline]
    yield from caveats.few_units(base.sample)
    for name, rule in rules.items():
        if name != baseline:
            yield from caveats.few_disagreements(rule, base, f'"{name}" and "{baseline}"')
    if base.target.actions:
        constants = [rules[name] for name in rules if name not in fits]
        constant = max(constants, key=lambda rule: rule.mean)
        name = min(fits, key=lambda name: caveats.exposure(rules[name], constant).errors)
        subject = f'The interval for "{name}"'
        yield from caveats.few_errors(rules[name], constant, subject, "Score more rows.")
        yield from caveats.free_gain(constants)
