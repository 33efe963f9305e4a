"""What a reader who stops after the first screen should know."""

from collections.abc import Iterator

import pandas as pd

from musvmstat.core import numerals
from musvmstat.core.errors import InputError
from musvmstat.inference.assessment import Assessment
from musvmstat.inference.evidence import Evidence
from musvmstat.inference.standing import standing
from musvmstat.output.content import Block, Highlights, Paragraph, Span, Text, joined, markup
from musvmstat.output.naming import Names
from musvmstat.output.summary import earnings, notes
from musvmstat.views import measures
from musvmstat.views.overview import nobs


def blocks(names: Names, evidence: Evidence) -> Iterator[Block]:
    yield Highlights(list(_highlights(names, evidence.assessment)))
    sentences = [
        names.say(names.study.target.words.purpose),
        _out_of_sample(names, evidence),
        _against_logit(names),
    ]
    yield Paragraph(joined(" ", sentences))
    yield from notes.degenerate(names)
    yield from notes.dropped(names)
    yield from names.blocks(remark for remark in names.study.description.remarks if remark.warning)
    yield from notes.uncertified(names.study)


def _interval(row: pd.Series, sign: int = 1) -> tuple[Text, Text]:
    """An estimate and its interval, with the same decimals."""
    ends = sorted([sign * row["lower"], sign * row["upper"]])
    estimate, lower, upper = (
        Span("number", cell) for cell in numerals.column([sign * row["estimate"], *ends], 3)
    )
    return estimate, "not available" if pd.isna(ends).any() else (
        lower,
        "\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}",
        upper,
    )


def _highlights(names: Names, found: Assessment | None) -> Iterator[tuple[Text, Text]]:
    study, words = names.study, names.study.target.words
    if found is not None:
        mean, _ = _interval(found.table.loc["mean_utility"], words.sign)
        yield mean, f"{words.measure} per row, out of sample"
        gain, ends = _interval(found.table.loc["gain"])
        yield (
            gain,
            (
                "gain over ",
                earnings.better_constant_name(names, found),
                " (95% interval ",
                ends,
                ")",
            ),
        )
    if actions := study.target.actions:
        rate = numerals.percent(measures.share(study, study.predictions == actions[-1]))
        yield rate, ("of the rows are given\N{NO-BREAK SPACE}", names.action_text(actions[-1]))
    yield f"{nobs(study):,}", "rows in the sample"


def _out_of_sample(names: Names, evidence: Evidence) -> Text:
    found = evidence.assessment
    if found is None:
        return "It could not be scored out of sample, so nothing here shows what it will earn."
    verdict = {
        "better": "**did better than {constant}**, by more than chance explains",
        "worse": "**did worse than {constant}**, by more than chance explains",
        "undecided": "**could not be told apart from {constant}**",
        "untestable": "**could not be tested against {constant}**, for lack of a standard error",
    }[found.verdict]
    where = "On new rows it" if evidence.is_holdout else "Refitted and scored on unseen rows, it"
    role = names.study.target.words.best_baseline
    verdict = verdict.replace("{constant}**", "{constant}**" + role)
    warned = any(caveat.warning for caveat in found.caveats)
    caution = " Read that with the warning under the table of intervals." if warned else ""
    return markup(
        f"{where} {verdict}.{caution}", constant=earnings.better_constant_name(names, found)
    )


def _against_logit(names: Names) -> Text:
    study = names.study
    if (anchor := study.description.anchor) and not measures.moved_regions(study):
        return f"The data did not move it from its anchor, so it is {anchor}'s rule."
    try:
        logit = standing(study).logit
    except InputError:  # the section on earnings says why
        return ""
    if logit is None:
        return ""
    if logit.lead.mean == 0:
        return "In cross-validation a logit earned the same."
    if not earnings.is_testable(logit.lead):
        side = "more" if logit.lead.mean > 0 else "less"
        return f"In cross-validation it earned {side} than a logit, but that cannot be tested."
    if earnings.is_noise(logit.lead):
        verdict = "{side} than a logit, **a difference within noise**"
    else:
        verdict = "**{side} than a logit**"
    bias = ", which flatters a tuned rule," if study.learnt.searches else ""
    return markup(
        f"In cross-validation{bias} it earned {{size}} per row {verdict} (standard error {{se}}).",
        size=numerals.number(abs(logit.lead.mean), 2),
        side="more" if logit.lead.mean > 0 else "less",
        se=numerals.number(logit.lead.se, 2),
    )
