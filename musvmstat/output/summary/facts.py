"""Short answers about a fit: which rows, how it was tuned, what it does, how it was solved."""

from collections.abc import Iterator

import numpy as np

from musvmstat.learners.localized import Localized
from musvmstat.output.content import Span, Text, joined, markup
from musvmstat.output.naming import Names, parameter
from musvmstat.output.numbers import counted, percent
from musvmstat.training.study import Study
from musvmstat.views import measures
from musvmstat.views.overview import certificate, nobs
from musvmstat.views.support import count_support

Fact = tuple[Text, Text]

_COLUMNS_NAMED = 3


def about_data(names: Names) -> Iterator[Fact]:
    study = names.study
    if study.is_decision:
        yield "Outcome", _coding(names)
    yield "Rows", _rows(names)
    if design := _design(names):
        yield "Design", design


def about_fit(names: Names) -> Iterator[Fact]:
    study = names.study
    if study.is_localized:
        yield "Regions", _regions(names)
    if chosen := tuning(study):
        yield "Tuning", chosen
    yield "Rule", _behaviour(names)
    if study.anchor is not None:
        yield "Anchor", anchor(study)
    yield "Solver", _solver(study)


def _coding(names: Names) -> Text:
    sample = names.study.sample
    y = sample.y[sample.weights > 0]
    return joined(
        "; ",
        [
            (Span("number", f"{sign:+}"), f" is {names.event(sign)} ({counted(count, 'row')})")
            for sign, count in ((1, int((y > 0).sum())), (-1, int((y < 0).sum())))
        ],
    )


def _rows(names: Names) -> Text:
    study, rows = names.study, names.study.rows
    parts = [f"{nobs(study):,} used"]
    if dropped := len(rows.index) - len(rows):
        lacking = sorted(rows.missing, key=lambda name: -rows.missing[name])
        where = [names.term(name) for name in lacking[:_COLUMNS_NAMED]]
        where += ["others"] * (len(lacking) > _COLUMNS_NAMED)
        parts.append(f"{dropped:,} dropped for missing values ({', '.join(where)})")
    else:
        parts.append("none dropped")
    if weightless := len(rows) - nobs(study):
        parts.append(f"{weightless:,} of weight 0")
    if study.is_decision:
        dominant = int(np.count_nonzero(study.sample.dominant[rows.weights > 0]))
        given = ", which they are given" if dominant else ""
        parts.append(f"{f'{dominant:,}' if dominant else 'none'} with a dominant action{given}")
    return ", ".join(parts)


def _design(names: Names) -> Text:
    study, schema, rows = names.study, names.study.schema, names.study.rows
    parts = []
    if schema.weights or np.ptp(rows.weights):
        parts.append(f"weighted by {names.term(schema.weights or 'an array')}")
    if rows.clusters is not None:
        source = f" of {names.term(schema.cluster)}" if schema.cluster else ""
        parts.append(counted(len(np.unique(rows.clusters)), "cluster") + source)
    if rows.periods is not None:
        periods = counted(len(np.unique(rows.periods)), "period")
        parts.append(f"{periods} of {names.term(schema.time or '')}, horizon {study.spec.horizon}")
    return "; ".join(parts)


def _regions(names: Names) -> Text:
    study = names.study
    assert isinstance(study.spec.learner, Localized)
    regions, count = study.spec.learner.regions, len(study.regions)
    if regions.by is not None:
        text = f"{count:,}, the levels of {names.term(regions.by)}"
    else:
        text = counted(count, "tree cell" if regions.method == "tree" else "Voronoi cell")
        text += ", disjoint" if regions.overlap == 0 or count == 1 else ", overlapping"
    if aside := len(study.set_aside):
        text += f"; {counted(aside, 'row')} drew them and had no part in the fits"
    return text


def is_tuned(study: Study) -> bool:
    """Whether held-out rows chose among candidates."""
    return bool(study.tuning) or any(region.tuning for region in study.regions)


def splits(study: Study) -> str:
    count = study.held_out.roles.shape[1]
    is_forward = study.sample.periods is not None and study.sample.folds is None
    return counted(count, "forward split" if is_forward else "fold")


def tuning(study: Study) -> Text:
    search, learnt = study.tuning, study.model.learnt
    varied = search.varied if search else ["degree"] * (learnt.penalties is not None)
    usual = {"degree": learnt.setting.get("degree"), "rho": 0.5}
    shown = {n: v for n, v in learnt.setting.items() if n in varied or v != usual.get(n)}
    if shown.get("mu") == np.inf:
        shown = {"mu": np.inf}
    values = joined(
        ", ", [markup("{name} = {value}", name=parameter(n), value=v) for n, v in shown.items()]
    )
    if learnt.penalties is not None:
        how = "by Su's penalty"
    elif search is not None:
        best = "most accurate" if search.accuracy is not None else "best"
        best = best if search.deviance is None else "least deviance"
        how = f"the {best} of {len(search.candidates):,} candidates on {splits(study)}"
        if shown.get("mu") == np.inf:
            how = (
                f"the logit itself, among {len(search.candidates):,} candidates on {splits(study)}"
            )
        elif search.select == "1se" and search.chosen != search.best:
            how = f"the simplest within one standard error of {how}"
    elif is_tuned(study):
        how = f"each region has its own choice, on {splits(study)}"
    else:
        how = "not tuned" if values else ""
    return joined("; " if study.is_localized else ", ", [values, how])


def _behaviour(names: Names) -> Text:
    study, predicted = names.study, measures.predictions(names.study)
    text: Text
    if study.is_decision:
        rate = percent(measures.share(study, predicted > 0))
        text = markup("chooses {a} for {rate} of the rows", a=names.action_text(1), rate=rate)
    else:
        below = percent(measures.share(study, study.sample.y <= predicted), 1)
        text = f"{below} of the outcomes are at or below it"
    if measures.has_margins(study):
        return text, f"; {counted(count_support(study), 'support vector')}"
    return text


def anchor(study: Study) -> Text:
    """Whether the data moved an anchored rule away from the logit."""
    assert study.anchor is not None
    sample, parts = study.sample, study.parts
    moved = measures.moved_parts(study)
    if not moved:
        searches = [study.tuning, *(region.tuning for region in study.regions)]
        by_deviance = any(search and search.deviance is not None for search in searches)
        how = "in both deviance and utility" if by_deviance else "by one paired standard error"
        return (
            "the data did not move the rule from the logit: no correction that the search "
            f"selected beat it {how}"
        )
    anchored = study.model.target.predict(study.anchor.score(sample), sample)
    changed = int(((anchored != measures.predictions(study)) & (sample.weights > 0)).sum())
    where = f" in {moved:,} of {counted(len(parts), 'region')}" if study.is_localized else ""
    return (
        f"the data moved the rule from the logit{where}, changing {changed:,} of "
        f"{counted(nobs(study), 'decision')}"
    )


def _solver(study: Study) -> Text:
    found = certificate(study)
    if not measures.is_machine(study):
        if found.gap > 0:
            return f"{found.finish}; its loss may be up to {percent(found.gap, 1)} above the least"
        return found.finish
    if not study.is_localized and found.multipliers is None:
        return found.finish
    verdict = "certified" if found.converged else "not certified"
    gap = Span("number", f"{max(found.gap, 0):.0e}" if found.gap > 0 else "0")
    if study.is_localized:
        return f"{verdict}, largest relative duality gap ", gap, f" ({found.finish})"
    return f"{found.finish}; {verdict}, relative duality gap ", gap
