"""The out-of-sample results behind a report. They are its only long work."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from musvmstat.core.errors import InputError
from musvmstat.estimators.likelihood import Likelihood
from musvmstat.inference.assessment import Assessment
from musvmstat.inference.comparison import Compared, compare_studies
from musvmstat.inference.drivers import Drivers, drivers
from musvmstat.inference.findings import affordable_repeats, affordable_steps, findings
from musvmstat.inference.guarantees import Guarantee
from musvmstat.inference.intervals import Interval
from musvmstat.inference.latest import Latest, latest
from musvmstat.inference.new_rows import NewRows
from musvmstat.inference.scored import Scored
from musvmstat.inference.sensitivity import Sensitivity, sensitivity
from musvmstat.learners.splits import Splitter
from musvmstat.learners.tuned import Tuned
from musvmstat.training.model import train
from musvmstat.training.studies import Source
from musvmstat.training.study import Study, load_frame


@dataclass(frozen=True, eq=False)
class Inquiry:
    """What a report is asked beyond the fit itself. `Fit.report` describes each."""

    rivals: Mapping[str, Any] | Compared | None = None
    utilities: Any = None  # to try in a sensitivity table
    utility: Any = None
    weights: Any = None
    psi_max: Any = None
    by: Any = None
    start: Any = None
    source: Source | None = None  # what was fitted, for columns that the fit does not keep

    @property
    def data(self) -> pd.DataFrame | None:
        return None if self.source is None else self.source.data

    @property
    def shapes_scoring(self) -> bool:
        given = self.utility, self.weights, self.psi_max, self.by, self.start
        return any(argument is not None for argument in given)


class Evidence(NamedTuple):
    shown: Study  # the fit, with the rows that tables and plots show
    is_holdout: bool
    drivers: Drivers
    latest: Latest | None
    compared: Compared | None
    sensitivity: Sensitivity | None
    obstacle: str = ""  # why there is no assessment, and so none of what follows
    assessment: Assessment | None = None
    groups: Assessment | None = None
    over_logit: Interval | None = None  # the rule's lead
    guarantee: Guarantee | None = None
    no_guarantee: str = ""  # why there is none, in a clause
    psi_max: Any = None

    @property
    def decided(self) -> Scored:
        """What the rule did on the rows that are shown."""
        if self.is_holdout and self.assessment is not None:
            return self.assessment.rule
        return Scored(self.shown.target, self.shown.sample, self.shown.predictions)


def gather(study: Study, newdata: Any, asked: Inquiry) -> Evidence:
    """Bad new data is an error, but a sample too small to validate still gets its report."""
    is_holdout = newdata is not None
    if is_holdout and asked.start is not None:
        raise InputError("start shapes forward validation; drop it or newdata.")
    frame = load_frame(newdata, study.schema.types) if is_holdout else None
    found, obstacle = None, ""
    try:
        found = findings(
            study,
            frame,
            psi_max=asked.psi_max,
            utility=asked.utility,
            weights=asked.weights,
            by=asked.by,
            start=asked.start,
            data=asked.data,
        )
    except InputError as error:
        if is_holdout or asked.shapes_scoring:
            raise
        obstacle = str(error)
    plan = {"weights": asked.weights}
    if not is_holdout:
        plan |= affordable_steps(study, asked.start) | {"most_repeats": affordable_repeats(study)}

    def compare(rules: Mapping[str, Any]) -> Compared:
        return compare_studies(rules, frame, utility=asked.utility, data=asked.data, **plan)

    rivals, tried = asked.rivals, None
    if isinstance(rivals, Mapping):
        rivals = compare(_including(study, rivals))
    if asked.utilities is not None:
        tried = sensitivity(study, asked.source, asked.utilities, frame, **plan)
    shown = NewRows.of(study, frame, asked.weights) if is_holdout else study
    last = latest(study, frame if is_holdout else asked.data)
    evidence = Evidence(shown, is_holdout, drivers(study, shown), last, rivals, tried, obstacle)
    if found is None:
        return evidence
    lead = None
    if logit := _plain_logit(study):
        row = compare({"logit": logit, "rule": study}).table.loc["rule"]
        lead = Interval(*row[["difference", "se", "lower", "upper"]])
    return evidence._replace(
        assessment=found.assessment,
        groups=found.groups,
        over_logit=lead,
        guarantee=found.guarantee,
        no_guarantee=found.no_guarantee,
        psi_max=asked.psi_max,
    )


def _plain_logit(study: Study) -> Study | None:
    """A logit on the fit's terms and rows, unless the fit is one or takes no action."""
    logit = Likelihood(study.schema.has_intercept)
    if not study.offers("actions") or study.estimator == logit:
        return None

    def fit() -> Study:
        target = study.target.for_logit()
        spec = replace(study.spec, target=target, learner=Tuned(logit, target, Splitter()))
        call = replace(study.call, function="logit")
        return Study(spec, train(spec, study.rows), study.rows, call)

    return study.once("plain logit", fit)


def _including(study: Study, rivals: Mapping[str, Any]) -> dict[str, Any]:
    """The report's own fit comes first, and so is the baseline."""
    name = next((name for name, rival in rivals.items() if rival is study), None)
    if name is None:
        name = "this rule"
        while name in rivals:
            name += "'"
    return {name: study, **rivals}
