"""What the rule is: its method, its coefficients, and its shape."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from musvmstat.core import numerals
from musvmstat.core.errors import InputError, NotApplicableError
from musvmstat.output.content import (
    Block,
    Facts,
    Figure,
    Note,
    Table,
    Text,
    joined,
    markup,
    paragraph,
)
from musvmstat.output.naming import Names
from musvmstat.output.plots import slices
from musvmstat.output.plots.boundary import boundary_axes, draw_boundary
from musvmstat.output.plots.regions_plot import regions as draw_regions
from musvmstat.output.summary import facts, logit_estimates, tables
from musvmstat.training.study import Study
from musvmstat.views import measures
from musvmstat.views.logit_tables import logit_tables

_COEFFICIENTS = 60
_REFERENCES = 20
_REGIONS = 25


def blocks(names: Names, shown: Names) -> Iterator[Block]:
    """`shown` has the rows to draw."""
    study = names.study
    description = study.description
    yield from names.blocks([study.target.words.use_of_score, *description.method])
    yield Facts(list(facts.about_fit(names)))
    yield from names.blocks(remark for remark in description.remarks if not remark.warning)
    yield from _coefficients(names)
    yield from names.blocks(description.listings)
    yield from _shape(shown)


def _coefficients(names: Names) -> Iterator[Block]:
    study, form = names.study, names.study.rule.remainder
    if form and study.rule.shrunk_toward is None:
        yield paragraph("The rule is {form}, so no list of coefficients describes it.", form=form)
        return
    if form and measures.moved_regions(study):
        yield paragraph("The coefficients below leave out {form}.", form=form)
    values = tables.reported(study)
    if not len(values):
        return
    shown = tables.largest(study, values, _COEFFICIENTS)
    note = joined(" ", [tables.coefficient_note(names, values, shown), _references(names)])
    if logit := logit_tables(study):
        yield from logit_estimates.blocks(names, logit, shown, note)
        return
    effects = measures.standardized(study, measures.spreads(study)).reindex(shown.index)
    cells = zip(
        shown.index, tables.coefficient_cells(shown), _blank_if_missing(effects), strict=True
    )
    moved = "its part of the score" if form else "the score"
    reading = (
        "Coefficients are in the data's own units. The last column is how far one standard "
        f"deviation of the term moves {moved}, so it compares across terms."
    )
    yield Table(
        ["Term", "Coefficient", "Per standard deviation"],
        [(names.coefficient(name), value, effect) for name, value, effect in cells],
        caption=tables.coefficient_caption(study),
        note=joined(" ", [reading, note]),
    )


def _references(names: Names) -> str:
    """The level of each factor that the others are measured against."""
    encoder = names.study.model.encoder
    omitted = [
        f"{names.term(label)} [{variable.levels[0]}]"
        for variable in encoder.variables
        for label in [variable.expression.label]
        if any(f"{label}[T.{level}]" in encoder.names for level in variable.levels[1:2])
    ]
    return f"Reference levels: {', '.join(omitted)}." if 0 < len(omitted) <= _REFERENCES else ""


def _blank_if_missing(values: pd.Series) -> list[str]:
    cells = numerals.column(values, 3)
    return ["" if np.isnan(value) else cell for value, cell in zip(values, cells, strict=True)]


def _shape(names: Names) -> Iterator[Block]:
    study = names.study
    try:
        cut = slices.take_slice(study, None, None, boundary_axes(study), "")
        figure = draw_boundary(names, cut)
    except NotApplicableError:
        return
    except InputError:
        yield Note("The rule is not drawn: its formula or payoffs are undefined off the data.")
        return
    along = " and ".join(names.term(dimension.name) for dimension in cut.dimensions)
    if not study.offers("actions"):
        reading = f"The {study.target.words.score_label.lower()} along {{along}}."
    elif len(cut.dimensions) == 2:
        reading = "The rule along {along}. The shade is the action, which changes at a solid line."
    else:
        reading = "The score along {along}. The shade is the action."
    if cut.held:
        reading += (
            " The other columns are held fixed, while each point keeps its own, so a "
            "point's place need not show what the rule does with it."
        )
    yield Figure(figure, joined(" ", [markup(reading, along=along), _thinning(study)]))


def _thinning(study: Study) -> Text:
    if np.count_nonzero(study.sample.weights) <= slices.MOST_POINTS:
        return ""
    return f"The points are {slices.MOST_POINTS:,} rows drawn at random."


def regions(names: Names, shown: Names) -> Iterator[Block]:
    study = names.study
    if not study.regions:
        return
    yield paragraph(
        r"Following Dumpert, each region has a rule of its own, with its own $\mu$. Where regions "
        "overlap, their scores are blended with weights that sum to one, and a row counts in each. "
        r"A region with a small $\mu$ follows its rows closely."
    )
    yield from tables.regions(names, _REGIONS)
    try:
        figure = draw_regions(shown)
    except (InputError, NotApplicableError):  # as for the rule's own plot, which says why
        return
    caption = "Each patch is the core of one region. A region that this slice misses is not shown."
    yield Figure(figure, joined(" ", [caption, _thinning(shown.study)]))
