"""What the rule is: its method, its coefficients, and its shape."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from musvmstat.core.errors import InputError, NotApplicableError
from musvmstat.core.targets import Decision
from musvmstat.estimators.likelihood import Likelihood
from musvmstat.estimators.machine import Machine
from musvmstat.output import numbers
from musvmstat.output.content import (
    Block,
    Facts,
    Figure,
    Formula,
    Note,
    Table,
    Text,
    joined,
    markup,
    paragraph,
)
from musvmstat.output.naming import Names
from musvmstat.output.plots import slices
from musvmstat.output.plots.boundary import draw_boundary
from musvmstat.output.plots.regions_plot import regions as draw_regions
from musvmstat.output.summary import facts, notes, tables
from musvmstat.training.study import Study
from musvmstat.views import measures
from musvmstat.views.coefficients import has_params, parametric_part

_COEFFICIENTS = 60
_REFERENCES = 20
_REGIONS = 25


def blocks(names: Names) -> Iterator[Block]:
    yield from _method(names)
    yield Facts(list(facts.about_fit(names)))
    yield from _coefficients(names)
    yield from _shape(names)


def _method(names: Names) -> Iterator[Block]:
    study, estimator = names.study, names.study.spec.estimator
    if study.is_decision:
        yield paragraph(
            "The rule gives each row a *score* $f(x)$, and chooses {action} where the score is "
            "positive. " + _fitting(study),
            action=names.action_text(1),
        )
    else:
        yield paragraph("The fitted quantile $f(x)$ minimises the penalized pinball loss")
    if isinstance(estimator, Machine):
        loss = r"\left[q_i - y_i f(x_i)\right]_+" if study.is_decision else "L(y_i, f(x_i))"
        norm = r"\|f\|_1" if estimator.solver == "l1" else r"\|f\|^2"
        yield Formula(rf"\sum_{{i=1}}^n w_i {loss} + \frac{{\mu}}{{2}} {norm},")
        yield paragraph(_symbols(study, estimator))


def _fitting(study: Study) -> str:
    estimator = study.spec.estimator
    if isinstance(estimator, Likelihood):
        return (
            f"The score is a {estimator.link} index, fitted by maximum likelihood, minus the index "
            "at which the probability equals $c(x)$. The payoffs play no part in the coefficients."
        )
    if not isinstance(estimator, Machine):
        return (
            "As in Elliott and Lieli, the coefficients are chosen to maximise the sample's mean "
            "utility itself. Only the sign of the score has a meaning."
        )
    return "The score minimises a weighted hinge loss with a penalty,"


def _symbols(study: Study, machine: Machine) -> str:
    if not isinstance(machine.loss, Decision):
        text = "where the weights $w_i$ sum to one. "
    else:
        cost = {
            "utility": "what a mistake on row $i$ would cost, as in Sun (2024)",
            "class": "the average cost of a mistake under row $i$'s outcome",
            "equal": "row $i$'s sampling weight alone, so the payoffs play no part in the fit",
        }[machine.loss.costs]
        text = f"where $w_i$ is proportional to {cost}, and $q_i$ is its outcome's margin. "
    toward = "the logit's rule" if study.anchor is not None else "a constant"
    text += rf"A larger $\mu$ pulls the rule toward {toward}."
    if study.anchor is not None:
        text += " The score is the logit's plus a correction, and only the correction is penalized."
        text += " Here the correction is zero." * (not measures.moved_parts(study))
    return text + " Each region solves this problem on its own rows." * study.is_localized


def _coefficients(names: Names) -> Iterator[Block]:
    study = names.study
    if not has_params(study):
        form = "a blend of regional rules" if study.is_localized else "a sum of kernel functions"
        if study.anchor is None:
            yield paragraph(f"The rule is {form}, so no one list of coefficients describes it.")
            return
        if measures.moved_parts(study):
            yield paragraph(f"The correction is {form}, which the coefficients below leave out.")
    values = parametric_part(study)
    if not len(values):
        return
    shown = tables.largest(study, values, _COEFFICIENTS)
    effects = measures.effects(study, measures.spreads(study)).reindex(shown.index)
    cells = zip(
        shown.index, tables.coefficient_cells(shown), _blank_if_missing(effects), strict=True
    )
    moved = "the score" if has_params(study) else "the logit's part of the score"
    reading = (
        "Coefficients are in the data's own units. The last column is how far one standard "
        f"deviation of the term moves {moved}, so it compares across terms."
        + " No standard errors are known for this estimator."
        * (not isinstance(study.spec.estimator, Likelihood))
    )
    yield Table(
        ["Term", "Coefficient", "Per standard deviation"],
        [(names.coefficient(name), value, effect) for name, value, effect in cells],
        caption=tables.coefficient_caption(study),
        note=joined(
            " ", [reading, tables.coefficient_note(study, values, shown), _references(names)]
        ),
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
    cells = numbers.column(values, 3)
    return ["" if np.isnan(value) else cell for value, cell in zip(values, cells, strict=True)]


def _shape(names: Names) -> Iterator[Block]:
    study = names.study
    try:
        cut = slices.take_slice(study, None, None, 1 + study.is_decision, "")
        figure = draw_boundary(names, cut)
    except NotApplicableError:
        return
    except InputError:
        yield Note("The rule is not drawn: its formula or payoffs are undefined off the data.")
        return
    along = " and ".join(names.term(dimension.name) for dimension in cut.dimensions)
    if not study.is_decision:
        reading = "The fitted quantile along {along}."
    elif len(cut.dimensions) == 2:
        reading = "The rule along {along}. The shade is the action, and the score is 0 on the "
        reading += "solid line."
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


def regions(names: Names) -> Iterator[Block]:
    study = names.study
    if not study.is_localized:
        return
    yield paragraph(
        r"Following Dumpert, each region has a rule of its own, with its own $\mu$. Where regions "
        "overlap, their scores are blended with weights that sum to one, and a row counts in each. "
        r"A region with a small $\mu$ follows its rows closely."
    )
    yield from tables.regions(names, _REGIONS)
    yield from notes.fallbacks(study)
    try:
        figure = draw_regions(names)
    except (InputError, NotApplicableError):  # as for the rule's own plot, which says why
        return
    caption = "Each patch is the core of one region. A region that this slice misses is not shown."
    yield Figure(figure, joined(" ", [caption, _thinning(study)]))
