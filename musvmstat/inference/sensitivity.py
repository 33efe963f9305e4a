"""What a rule would earn under other payoffs, beside the rule that is fitted to them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from musvmstat.core.averages import average
from musvmstat.core.errors import InputError
from musvmstat.inference import caveats, intervals
from musvmstat.inference.caveats import Caveat
from musvmstat.inference.comparison import seed_caveats
from musvmstat.inference.contest import Contest, Entrants
from musvmstat.inference.seed_effect import enough_repeats, seed_effect
from musvmstat.training.studies import Source, updated_study
from musvmstat.training.study import Study, load_frame
from musvmstat.utility import Utility, as_utility, in_order

LEVEL = 0.95
_OWN, _REFITTED = "this rule", "the refitted rule"


class Sensitivity(NamedTuple):
    table: pd.DataFrame
    method: str
    caveats: tuple[Caveat, ...]


def sensitivity(
    study: Study,
    source: Source | None,
    utilities: Any,
    newdata: Any = None,
    *,
    repeats: Any = 1,
    weights: Any = None,
    start: Any = None,
    step: Any = None,
    most_repeats: int = 1,
) -> Sensitivity:
    """With `most_repeats`, it takes as many orderings as the seed's effect calls for."""
    study.require("actions", "sensitivity")
    data = None if source is None else source.data
    frame = None if newdata is None else load_frame(newdata, study.schema.types)
    pairs = {
        name: Entrants({_OWN: study, _REFITTED: refit}, utility, weights, data)
        for name, utility in _checked(utilities).items()
        for refit in [_refitted(study, source, name, utility)]
    }

    def contests(count: Any) -> dict[str, Contest]:
        return {name: pair.score(frame, start, step, None, count) for name, pair in pairs.items()}

    found = contests(repeats)
    if most_repeats > 1 and next(iter(found.values())).is_shuffled:
        found = contests(enough_repeats(lambda count: _effect(contests(count)), most_repeats))
    table = pd.DataFrame([_row(each) for each in found.values()], pd.Index(found, name="utility"))
    return Sensitivity(table, next(iter(found.values())).method, tuple(_caveats(found)))


def _checked(utilities: Any) -> dict[str, Utility]:
    if not isinstance(utilities, Mapping) or not utilities:
        raise InputError(
            'utilities must be a dict of named payoffs, such as {"dearer defaults": Utility(...)}; '
            f"got {utilities!r:.80}."
        )
    return {str(name): as_utility(utility) for name, utility in utilities.items()}


def _refitted(study: Study, source: Source | None, name: str, utility: Utility) -> Study:
    """The same recipe on the same data, with other payoffs. It is made once for each utility."""
    if utility == study.schema.utility:
        return study
    try:
        utility = in_order(utility, study.schema.actions)
    except InputError as error:
        raise InputError(f'Cannot use the utility "{name}". {error}') from None
    changes = {"utility": utility} if source else {"utility": utility, "data": study.rows.frame}
    try:
        refit = study.once(("refitted", utility), lambda: updated_study(study, source, changes)[0])
    except InputError as error:
        lost = "" if source else " A saved fit keeps only the rows and columns that it used."
        raise InputError(f'Cannot fit a rule to the utility "{name}". {error}{lost}') from None
    return refit


def _row(contest: Contest) -> dict[str, float]:
    own, refitted = contest.rules[_OWN], contest.rules[_REFITTED]
    regret = intervals.difference(refitted, own, (1 - LEVEL) / 2)
    return {
        "mean_utility": own.mean,
        "refitted_utility": refitted.mean,
        "regret": regret.estimate,
        "se": average(refitted.payoffs - own.payoffs, own.sample).se,
        "changed": float(own.share @ intervals.disagreements(own, refitted)),
        "lower": regret.lower,
        "upper": regret.upper,
    }


def _effect(contests: Mapping[str, Contest]) -> float:
    return max(
        seed_effect(each.rules[_REFITTED].payoffs - each.rules[_OWN].payoffs, each.sample)
        for each in contests.values()
    )


def _caveats(contests: Mapping[str, Contest]) -> Iterator[Caveat]:
    """A caveat that holds under only some of the utilities names them."""
    holders: dict[Caveat, list[str]] = {}
    for name, contest in contests.items():
        own, refitted = contest.rules[_OWN], contest.rules[_REFITTED]
        few = caveats.few_disagreements(own, refitted, "This rule and the refitted one")
        for caveat in (*contest.caveats, *caveats.few_units(contest.sample), *few):
            holders.setdefault(caveat, []).append(f'"{name}"')
    for caveat, names in holders.items():
        under = "" if len(names) == len(contests) else f"Under {', '.join(names)}: "
        yield caveat._replace(text=under + caveat.text)
    yield from seed_caveats(next(iter(contests.values())), _effect(contests))
