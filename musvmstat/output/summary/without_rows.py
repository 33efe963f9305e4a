"""The summary of a fit that was saved without its training rows."""

from collections.abc import Iterator

from musvmstat.core import numerals
from musvmstat.output.content import Block, Facts, Note, Text, Values, joined, markup
from musvmstat.output.naming import Names
from musvmstat.output.summary import facts, notes, tables


def blocks(names: Names) -> Iterator[Block]:
    study = names.study
    yield Facts([(label, text) for label, text in _facts(names) if text])
    # Without the rows' spreads, no term is known to matter more than another, so all are listed.
    if len(values := tables.reported(study)):
        pairs = list(zip(values.index, tables.coefficient_cells(values), strict=True))
        note = tables.coefficient_note(names, values, values)
        yield Values(pairs, tables.coefficient_caption(study), note)
    yield from names.blocks(study.description.listings)
    yield from tables.penalties(study)
    yield from notes.edges(study)
    yield from names.blocks(study.description.remarks)
    yield from notes.uncertified(study)
    yield Note(
        markup(
            "This fit was saved with `data=False`, so the figures that need its training rows are "
            "left out. `evaluate()` scores it on new rows."
        )
    )


def _facts(names: Names) -> Iterator[tuple[Text, Text]]:
    study, words = names.study, names.study.target.words
    if study.offers("actions"):
        yield "Outcome", f"+1 is {names.event(1)}; -1 is {names.event(-1)}"
    yield "Rows", f"{study.digest.nobs:,} used, and not saved"
    for label, answer in study.description.facts:
        yield label, names.say(answer)
    yield "Tuning", facts.tuning(study)
    yield from facts.terms(names)
    if (search := study.tuning) is not None:
        figures = [words.sign * search.mean[search.chosen], search.se[search.chosen]]
        mean, se = numerals.column(figures)
        cause = " and ".join(study.description.optimism)
        text = f"{words.measure} of {mean} per row (s.e. {se})"
        yield "Cross-validated", joined("; optimistic, as ", [text, cause])
    yield "Solver", names.say(study.description.solver or study.rule.certificate_of_worst.finish)
