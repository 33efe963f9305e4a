"""From scored rows to the table of `evaluate` and `validate`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from musvmstat.core.sample import Sample
from musvmstat.inference import caveats, intervals
from musvmstat.inference.arguments import Pair
from musvmstat.inference.caveats import Caveat
from musvmstat.inference.sampling import departures
from musvmstat.inference.scored import Scored
from musvmstat.training.study import Study


@dataclass(frozen=True, eq=False)
class Assessment:
    """The table that users get, with what a report needs to explain it."""

    table: pd.DataFrame
    level: float
    rule: Scored
    constant: str  # the name of the better constant rule on these rows
    finite_sample: bool  # whether the gain's interval is the betting bound
    method: str  # sentences that say which rows were scored, and how errors were estimated
    caveats: tuple[Caveat, ...]


def assess(
    study: Study,
    rule: Scored,
    constants: Sequence[Scored],
    level: float,
    method: str,
    psi_max: Pair | None = None,
    earlier: Iterable[Caveat] = (),
) -> Assessment:
    notes = [*earlier, *caveats.few_units(rule.sample)]
    named = zip(constant_names(study), constants, strict=True)
    name, better = max(named, key=lambda entry: entry[1].mean)
    uncovered = departures(rule.sample)
    finite_sample = psi_max is not None and not uncovered
    if psi_max is not None and finite_sample:
        gain = intervals.certain_gain(rule, constants, level, psi_max, study.spec.seed)
        errors = caveats.few_errors(rule, better, "The large-sample interval", "The gain's holds.")
        notes += [note._replace(warning=False) for note in errors]
        method += " The gain's interval is a betting bound, which holds in finite samples."
    else:
        gain = intervals.gain(rule, constants, level)
        advice = "Score more rows" + ("." if uncovered else ", or use evaluate(psi_max=).")
        notes += caveats.few_errors(rule, better, "The interval", advice)
    if psi_max is not None and uncovered:
        notes.append(
            Caveat(
                f"The finite-sample bound does not cover {' or '.join(uncovered)}, so psi_max was "
                "not used: the gain has the usual large-sample interval, which allows for them."
            )
        )
    if not finite_sample:
        notes += caveats.few_disagreements(rule, better, f'The rule and "{name}"')
    notes += caveats.free_gain(constants)
    table = pd.DataFrame(
        [intervals.mean_utility(rule, level), gain], index=["mean_utility", "gain"]
    )
    method += describe_errors(rule.sample)
    return Assessment(table, level, rule, name, finite_sample, method, tuple(notes))


def constant_names(study: Study) -> list[str]:
    utility = study.schema.utility
    if utility is None:
        return ["constant quantile"]
    return [f"always {action}" for action in utility.actions or ("-1", "+1")]


def describe_errors(sample: Sample) -> str:
    """A sentence with its leading space, or nothing for independent rows of equal weight."""
    found = departures(sample)
    text = " Means are weighted." if "sampling weights" in found else ""
    if "time series" in found:
        return f"{text} Standard errors allow for autocorrelation (equal-weighted cosine)."
    return f"{text} Standard errors are clustered." if "clusters" in found else text
