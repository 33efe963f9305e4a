"""Why a cell may miss the published figure. docs/replication.md has the evidence."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, order=True)
class Cause:
    title: str
    text: str


_INEXACT_L1 = Cause(
    "L1-SVM: an exact solver against an approximate one",
    "We solve the linear program of section S.4.4 exactly, and then the L1-SVM earns about what "
    "the L2-SVM does. The paper uses Fung and Mangasarian's `lpsvm`, a Newton iteration on a "
    "perturbed program. Run on our samples, that iteration often stops at its limit without "
    "converging; cross-validation prefers those rules, and they earn about what the paper reports.",
)
_STRONGER_SEARCH = Cause(
    "MU: a stronger optimiser",
    "MU maximises a step function, and the paper does not say how. With one covariate (Tables 1 "
    "and 3) we find the true maximum by dynamic programming, so the published rules probably fall "
    "short of it. With two we use a search that matches branch and bound on small samples.",
)
_PENALTY = Cause(
    "MU-SMD: the optimiser also sets the penalty",
    "Each penalty is itself a maximum, so a stronger optimiser changes both the rules and the "
    "order that is chosen. Ours seldom chooses an order above 3, so our figures hardly move with "
    "$J$. We also took the penalty's formula at second hand, and did not have Su's programs.",
)
_UNKNOWN = Cause(
    "No known cause",
    "We know of no difference in method that explains these. Chance alone makes about one cell in "
    "400 miss, and more where replications are few or their results are skewed.",
)


def likely_cause(cell: Any) -> Cause:
    """Of a row of the CSV. A cause is named only for a miss in the direction that it predicts."""
    above = cell.estimate > cell.paper
    if cell.method == "L1-SVM" and not above:
        return _INEXACT_L1
    if cell.method == "MU" and above:
        return _STRONGER_SEARCH
    return _PENALTY if cell.method == "MU-SMD" else _UNKNOWN
