"""What a reader who stops after the first screen should know."""

from collections.abc import Iterator

import pandas as pd

from musvmstat.core.errors import InputError
from musvmstat.core.targets import Quantile
from musvmstat.inference.assessment import Assessment
from musvmstat.output import numbers
from musvmstat.output.content import Block, Highlights, Paragraph, Span, Text, joined, markup
from musvmstat.output.naming import Names
from musvmstat.output.report.evidence import Evidence
from musvmstat.output.summary import earnings, facts, notes
from musvmstat.views import measures
from musvmstat.views.overview import nobs


def title(names: Names) -> str:
    target = names.study.spec.target
    if isinstance(target, Quantile):
        return f"The {numbers.number(target.level)} quantile of {names.outcome}"
    return f"A decision rule for {names.outcome}"


def blocks(names: Names, evidence: Evidence) -> Iterator[Block]:
    yield Highlights(list(_highlights(names, evidence.assessment)))
    sentences = [_behaviour(names), _out_of_sample(names, evidence), _against_logit(names)]
    yield Paragraph(joined(" ", sentences))
    yield from notes.degenerate(names)
    yield from notes.unsolved(names.study)


def _interval(row: pd.Series, sign: int = 1) -> tuple[Text, Text]:
    """An estimate and its interval, with the same decimals."""
    ends = sorted([sign * row["lower"], sign * row["upper"]])
    estimate, lower, upper = (
        Span("number", cell) for cell in numbers.column([sign * row["estimate"], *ends], 3)
    )
    return estimate, "not available" if pd.isna(ends).any() else (
        lower,
        "\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}",
        upper,
    )


def _highlights(names: Names, found: Assessment | None) -> Iterator[tuple[Text, Text]]:
    study = names.study
    if found is not None:
        mean, _ = _interval(found.table.loc["mean_utility"], 1 if study.is_decision else -1)
        yield mean, f"{'utility' if study.is_decision else 'pinball loss'} per row, out of sample"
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
    if study.is_decision:
        rate = numbers.percent(measures.share(study, measures.predictions(study) > 0))
        yield rate, ("of the rows are given\N{NO-BREAK SPACE}", names.action_text(1))
    yield f"{nobs(study):,}", "rows in the sample"


def _behaviour(names: Names) -> Text:
    target = names.study.spec.target
    if isinstance(target, Quantile):
        return markup(
            "The rule predicts the level that {outcome} stays at or below with probability {p}.",
            outcome=names.outcome,
            p=target.level,
        )
    return markup(
        "The rule chooses between {positive} and {negative} before the outcome, {outcome}, is "
        "known.",
        positive=names.action_text(1),
        negative=names.action_text(-1),
        outcome=names.outcome,
    )


def _out_of_sample(names: Names, evidence: Evidence) -> Text:
    found = evidence.assessment
    if found is None:
        return "It could not be scored out of sample, so nothing here shows what it will earn."
    gain = found.table.loc["gain"]
    if gain["lower"] > 0:
        verdict = "**did better than {constant}**, by more than chance explains"
    elif gain["upper"] < 0:
        verdict = "**did worse than {constant}**, by more than chance explains"
    else:
        verdict = "**could not be told apart from {constant}**"
    where = "On new rows it" if evidence.is_holdout else "Refitted and scored on unseen rows, it"
    role = ", the better of the two constant actions" * names.study.is_decision
    verdict = verdict.replace("{constant}**", "{constant}**" + role)
    warned = any(caveat.warning for caveat in found.caveats)
    caution = " Read that with the warning under the table of intervals." * warned
    return markup(
        f"{where} {verdict}.{caution}", constant=earnings.better_constant_name(names, found)
    )


def _against_logit(names: Names) -> Text:
    study = names.study
    if study.anchor is not None and not measures.moved_parts(study):
        return "The data did not move it from its anchor, so it is the logit's rule."
    try:
        logit = measures.standing(study).logit
    except InputError:  # the section on earnings says why
        return ""
    if logit is None:
        return ""
    if logit.lead.mean == 0:
        return "In cross-validation a logit earned the same."
    if earnings.is_noise(logit.lead):
        verdict = "{side} than a logit, **a difference within noise**"
    else:
        verdict = "**{side} than a logit**"
    bias = ", which flatters a tuned rule," * facts.is_tuned(study)
    return markup(
        f"In cross-validation{bias} it earned {{size}} per row {verdict} (standard error {{se}}).",
        size=numbers.number(abs(logit.lead.mean), 2),
        side="more" if logit.lead.mean > 0 else "less",
        se=numbers.number(logit.lead.se, 2),
    )
