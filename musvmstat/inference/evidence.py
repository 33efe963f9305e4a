"""The out-of-sample results behind a report. They are its only long work."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from musvmstat.core.errors import InputError
from musvmstat.inference.assessment import Assessment
from musvmstat.inference.comparison import Compared, compare_studies
from musvmstat.inference.findings import affordable_repeats, affordable_steps, findings
from musvmstat.inference.guarantees import Guarantee
from musvmstat.inference.sensitivity import Sensitivity, sensitivity
from musvmstat.training.studies import Source
from musvmstat.training.study import Study

Rivals = Mapping[str, Any] | Compared | None


class Evidence(NamedTuple):
    assessment: Assessment | None
    obstacle: str  # why there is no assessment
    is_holdout: bool
    compared: Compared | None
    sensitivity: Sensitivity | None
    guarantee: Guarantee | None = None
    no_guarantee: str = ""  # why there is none, in a clause


def gather(
    study: Study, newdata: Any, rivals: Rivals, source: Source | None = None, utilities: Any = None
) -> Evidence:
    """Bad new data is an error, but a sample too small to validate still gets its report."""
    plan = affordable_steps(study) if newdata is None else {}
    plan["most_repeats"] = affordable_repeats(study) if newdata is None else 1
    if isinstance(rivals, Mapping):
        data = None if source is None else source.data
        rivals = compare_studies(_including(study, rivals), newdata, data=data, **plan)
    tried = None if utilities is None else sensitivity(study, source, utilities, newdata, **plan)
    try:
        found = findings(study, newdata)
    except InputError as error:
        if newdata is not None:
            raise
        return Evidence(None, str(error), False, rivals, tried)
    is_holdout = newdata is not None
    return Evidence(
        found.assessment, "", is_holdout, rivals, tried, found.guarantee, found.no_guarantee
    )


def _including(study: Study, rivals: Mapping[str, Any]) -> dict[str, Any]:
    """The report's own fit comes first, and so is the baseline."""
    name = next((name for name, rival in rivals.items() if rival is study), None)
    if name is None:
        name = "this rule"
        while name in rivals:
            name += "'"
    return {name: study, **rivals}
