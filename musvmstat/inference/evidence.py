"""The out-of-sample results behind a report. They are its only long work."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from musvmstat.core.errors import InputError
from musvmstat.inference.assessment import Assessment
from musvmstat.inference.comparison import Compared, compare_studies
from musvmstat.inference.findings import affordable_steps, findings
from musvmstat.training.study import Study

Rivals = Mapping[str, Study] | Compared | None


class Evidence(NamedTuple):
    assessment: Assessment | None
    obstacle: str  # why there is no assessment
    is_holdout: bool
    compared: Compared | None


def gather(study: Study, newdata: Any, rivals: Rivals) -> Evidence:
    """Bad new data is an error, but a sample too small to validate still gets its report."""
    plan = affordable_steps(study) if newdata is None else {}
    if isinstance(rivals, Mapping):
        rivals = compare_studies(_including(study, rivals), newdata, **plan)
    if newdata is not None:
        return Evidence(findings(study, newdata).assessment, "", True, rivals)
    try:
        return Evidence(findings(study).assessment, "", False, rivals)
    except InputError as error:
        return Evidence(None, str(error), False, rivals)


def _including(study: Study, rivals: Mapping[str, Study]) -> dict[str, Study]:
    """The report's own fit comes first, and so is the baseline."""
    name = next((name for name, rival in rivals.items() if rival is study), None)
    if name is None:
        name = "this rule"
        while name in rivals:
            name += "'"
    return {name: study, **rivals}
