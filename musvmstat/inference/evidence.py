"""The out-of-sample results behind a report. They are its only long work."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from musvmstat.core.errors import InputError
from musvmstat.inference.assessment import Assessment
from musvmstat.inference.comparison import Compared, compare_studies
from musvmstat.inference.holdout import assess_holdout
from musvmstat.inference.validate import assess_forward
from musvmstat.training.study import Study

Rivals = Mapping[str, Study] | Compared | None

# Past its `quick_rows` a fit is validated in a single step, which costs less than the fit did.
_SINGLE_STEP_START = 0.7


class Evidence(NamedTuple):
    assessment: Assessment | None
    obstacle: str  # why there is no assessment
    is_holdout: bool
    compared: Compared | None


def gather(study: Study, newdata: Any, rivals: Rivals) -> Evidence:
    """Bad new data is an error, but a sample too small to validate still gets its report."""
    plan = _plan(study) if newdata is None else {}
    if isinstance(rivals, Mapping):
        rivals = compare_studies(_including(study, rivals), newdata, **plan)
    if newdata is not None:
        return Evidence(assess_holdout(study, newdata), "", True, rivals)
    try:
        return Evidence(assess_forward(study, **plan), "", False, rivals)
    except InputError as error:
        return Evidence(None, str(error), False, rivals)


def _plan(study: Study) -> dict[str, Any]:
    if len(study.rows) <= study.description.quick_rows:
        return {}
    return {"start": _SINGLE_STEP_START, "step": len(study.rows)}


def _including(study: Study, rivals: Mapping[str, Study]) -> dict[str, Study]:
    """The report's own fit comes first, and so is the baseline."""
    name = next((name for name, rival in rivals.items() if rival is study), None)
    if name is None:
        name = "this rule"
        while name in rivals:
            name += "'"
    return {name: study, **rivals}
