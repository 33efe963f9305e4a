"""Why a cell may miss the published figure. docs/replication.md has the evidence."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, order=True)
class Cause:
    title: str
    text: str


OPTIMIZER = Cause("A stronger optimiser", "MU maximises a step function.")
UNKNOWN = Cause("Chance, as far as we know", "We know of no difference in method for these cells.")


def likely_cause(cell: Any) -> Cause:
    return OPTIMIZER if cell.method in ("MU", "MU-SMD") else UNKNOWN
