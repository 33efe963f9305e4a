"""A fit on one screen."""

from musvmstat.output.content import Block, Document, Facts, Span, markup
from musvmstat.output.naming import Names
from musvmstat.output.summary import earnings, facts, notes, tables, without_rows
from musvmstat.output.summary.printable import Summary
from musvmstat.training.study import Study

__all__ = ["Summary", "summarize"]

_COEFFICIENTS = 30
_REGIONS = 8


def summarize(study: Study) -> Summary:
    names = Names(study)
    blocks = _blocks(names) if study.has_rows else list(without_rows.blocks(names))
    return Summary(Document(study.description.title, blocks, Span("code", study.schema.formula)))


def _blocks(names: Names) -> list[Block]:
    study = names.study
    return [
        Facts([*facts.about_data(names), *facts.about_fit(names)]),
        *tables.coefficients(names, _COEFFICIENTS),
        *names.blocks(study.description.listings),
        *tables.penalties(study),
        *tables.regions(names, _REGIONS),
        *earnings.cross_validated(names, markup("For a verdict, see `report()`.")),
        *notes.about(names),
    ]
