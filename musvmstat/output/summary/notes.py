"""What a user should know before trusting a fit."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from musvmstat.output.content import Note, markup
from musvmstat.output.naming import Names, parameter
from musvmstat.output.numbers import counted
from musvmstat.training.study import Study
from musvmstat.views import measures
from musvmstat.views.overview import certificate

_FEW_VALUES = 5
_SAME_SCORE = 1e-6


def about(names: Names) -> Iterator[Note]:
    yield from degenerate(names)
    yield from edges(names.study)
    yield from fallbacks(names.study)
    yield from unsolved(names.study)


def degenerate(names: Names) -> Iterator[Note]:
    """A rule that ignores its covariates, wholly or nearly."""
    study = names.study
    rows = study.model.target.learnable(study.sample)
    scores = np.sort(study.scores[rows])
    if not len(scores):
        return
    # Gaps alone would merge the scores of a large sample, which lie close together.
    tolerance = _SAME_SCORE * certificate(study).unit
    values, position = 0, 0
    while position < len(scores) and values <= _FEW_VALUES:
        values += 1
        position = int(np.searchsorted(scores, scores[position] + tolerance, side="right"))
    if study.is_decision and (scores[0] > 0) == (scores[-1] > 0):
        template = "The rule is constant: it chooses {action} for every row{which}."
        which = " without a dominant action" if study.sample.dominant.any() else ""
        yield Note(markup(template, action=names.action_text(scores[0]), which=which))
    elif values == 1:
        yield Note("The rule is constant: it gives every row the same quantile.")
    elif values <= _FEW_VALUES:
        yield Note(
            f"The score takes only {values} values: the rule sorts rows into {values} groups and "
            "does not rank them within a group."
        )


def edges(study: Study) -> Iterator[Note]:
    for name, end in study.tuning.edges.items() if study.tuning else ():
        if (name, end) == ("mu", "largest") and study.parts[0].rule.is_constant:
            continue  # a larger penalty would give the same rule
        further = "larger" if end == "largest" else "smaller"
        template = "The chosen {name} is the {end} in its grid; a {further} one might do better."
        yield Note(markup(template, name=parameter(name), end=end, further=further))


def fallbacks(study: Study) -> Iterator[Note]:
    if causes := Counter(region.fallback for region in study.regions if region.fallback):
        listed = ", ".join(f"{cause} in {count:,}" for cause, count in causes.items())
        yield Note(f"{counted(causes.total(), 'region')} fell back on a simple rule: {listed}.")


def unsolved(study: Study) -> Iterator[Note]:
    if measures.is_machine(study) and not certificate(study).converged:
        yield Note(
            markup("The fit is not certified optimal. Try a larger $\\mu$, or rescale the data."),
            warning=True,
        )
    searches = [study.tuning, *(region.tuning for region in study.regions)]
    if missed := sum(search.uncertified for search in searches if search):
        yield Note(f"{counted(missed, 'fit')} in the cross-validation missed the tolerance.")
