"""The cross-validated payoff beside its rivals', and what to conclude from it."""

from collections.abc import Iterator

from musvmstat.core.averages import Average
from musvmstat.core.errors import InputError
from musvmstat.core.targets import Decision
from musvmstat.inference.assessment import Assessment, constant_names
from musvmstat.output import numbers
from musvmstat.output.content import Block, Note, Table, Text, joined, markup
from musvmstat.output.naming import Names
from musvmstat.output.summary import facts
from musvmstat.training.study import Study
from musvmstat.views import measures
from musvmstat.views.measures import Rival, Standing

# A lead of fewer standard errors than this is called noise.
_CLEAR = 2.0


def cross_validated(names: Names, pointer: Text) -> Iterator[Block]:
    """`pointer` says where a figure without the bias of tuning is to be had."""
    try:
        found = measures.standing(names.study)
    except InputError as error:  # too few rows to split, which a fit without tuning allows
        yield Note(str(error))
        return
    yield _table(names, found, pointer)
    yield from _verdicts(names, found)


def constant_name(names: Names, position: int) -> Text:
    if not names.study.is_decision:
        return "a constant quantile"
    return "always ", names.action_text(2 * position - 1)


def better_constant_name(names: Names, found: Assessment) -> Text:
    return constant_name(names, constant_names(names.study).index(found.constant))


def _table(names: Names, found: Standing, pointer: Text) -> Table:
    study = names.study
    rivals: list[tuple[Text, Rival]] = [
        (constant_name(names, position), rival) for position, rival in enumerate(found.constants)
    ][::-1]
    if found.logit is not None:
        rivals.insert(0, (markup("logit cut at $c(x)$"), found.logit))
    sign = 1 if study.is_decision else -1
    figures = [sign * found.rule.mean, found.rule.se]
    for _, (own, lead) in rivals:
        figures += [sign * own.mean, own.se, lead.mean, lead.se]
    cells = iter(numbers.column(figures))
    rows: list[list[Text]] = [["this rule", next(cells), next(cells), "", ""]]
    rows += [[name, *(next(cells) for _ in range(4))] for name, _ in rivals]
    what = "utility" if study.is_decision else "pinball loss"
    return Table(
        ["", "Mean", "s.e.", "This rule's lead", "s.e."],
        rows,
        caption=f"Cross-validated {what} per row, on the same {facts.splits(study)}",
        note=_optimism(study, pointer),
    )


def _optimism(study: Study, pointer: Text) -> Text:
    if study.model.learnt.penalties is not None:
        cause = "its degree was chosen on all rows"
    elif not facts.is_tuned(study):
        cause = ""
    else:
        cause = "these folds also " + ("tuned every region" if study.is_localized else "tuned it")
    if study.is_localized and study.anchor is not None:
        cause = " and ".join(filter(None, [cause, "its anchor was fitted to all rows"]))
    return joined(" ", [f"Optimistic for this rule: {cause}.", pointer]) if cause else ""


def _verdicts(names: Names, found: Standing) -> Iterator[Note]:
    study, best = names.study, found.better_constant
    constant, lead = constant_name(names, best), found.constants[best].lead
    if lead.mean <= 0:
        yield Note(markup("The rule did no better than {name} on these rows.", name=constant), True)
    elif is_noise(lead):
        yield Note(markup("The lead over {name} is within noise.", name=constant))
    if found.logit is None or found.logit.lead.mean == 0:
        return
    lead = found.logit.lead
    if lead.mean < 0:
        noise = ", though the difference is within noise" if is_noise(lead) else ""
        is_musvm = getattr(study.spec.estimator, "loss", None) == Decision("utility")
        advice = markup('Consider `anchor="logit"`.') if is_musvm and not study.anchor else ""
        text = joined(" ", [f"The logit earned more than this rule{noise}.", advice])
        yield Note(text, warning=not noise)
    elif is_noise(lead):
        yield Note("The lead over the logit is within noise.")


def is_noise(lead: Average) -> bool:
    return not abs(lead.mean) > _CLEAR * lead.se
