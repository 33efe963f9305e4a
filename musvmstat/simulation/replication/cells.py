"""The paper's 240 cells, with our estimates beside them."""

from functools import partial
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd

from musvmstat.core.parallel import Execution
from musvmstat.core.version import __version__
from musvmstat.simulation.checkpoint import Outcome, run_replications
from musvmstat.simulation.replication.methods import Cell, Group, replication

PAPER_REPS = 500


def published() -> pd.DataFrame:
    """The paper's figures, with a row for each cell."""
    with (resources.files(__package__) / "published.csv").open("rb") as file:
        return pd.read_csv(file, dtype={"order": "Int64"})


def simulate(
    group: Group, table: int, reps: int, folder: Path, execution: Execution
) -> list[Outcome]:
    """Run one group's replications of one table, going on from its checkpoint in `folder`."""
    return run_replications(
        partial(replication, group, table),
        reps,
        settings={"table": table, "methods": group.methods, "version": __version__},
        checkpoint=folder / f"table-{table}-{group.name}.jsonl",
        execution=execution,
        label=f"Table {table}: {', '.join(group.methods)}",
    )


def estimated(cells: pd.DataFrame, outcomes: list[Outcome]) -> pd.DataFrame:
    """Add our mean ratio in percent to published cells that are of one table and one group."""
    rows = cells.astype(object).where(cells.notna(), None).itertuples()
    keys = [Cell(row.method, row.order, row.rho).key(row.preference) for row in rows]
    ratios = 100 * pd.DataFrame(outcomes)[keys].set_axis(cells.index, axis=1)
    return cells.assign(estimate=ratios.mean().round(2), se=ratios.sem().round(3), reps=len(ratios))


def paper_se(cells: pd.DataFrame) -> pd.Series:
    """The paper's standard errors, inferred by taking its replications to vary as ours do."""
    return cells["se"] * np.sqrt(cells["reps"] / PAPER_REPS)


def distance(cells: pd.DataFrame) -> pd.Series:
    """Our estimate minus the paper's, in combined standard errors."""
    return (cells["estimate"] - cells["paper"]) / np.hypot(cells["se"], paper_se(cells))
