"""A fit on one screen."""

from musvmstat.output.content import Document, Facts, Span, markup
from musvmstat.output.naming import Names
from musvmstat.output.summary import earnings, facts, notes, tables
from musvmstat.output.summary.printable import Summary
from musvmstat.training.study import Study

__all__ = ["Summary", "summarize"]

_COEFFICIENTS = 30
_REGIONS = 8


def summarize(study: Study) -> Summary:
    names = Names(study)
    blocks = [
        Facts([*facts.about_data(names), *facts.about_fit(names)]),
        *tables.coefficients(names, _COEFFICIENTS),
        *names.blocks(study.description.listings),
        *tables.penalties(study),
        *tables.regions(names, _REGIONS),
        *earnings.cross_validated(names, markup("See `validate()`.")),
        *notes.about(names),
    ]
    return Summary(Document(study.description.title, blocks, Span("code", study.schema.formula)))
