"""The candidates of a search, as the axes of a plot."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from musvmstat.core.arrays import Array
from musvmstat.learners.protocol import Tuning
from musvmstat.output import style
from musvmstat.output.numbers import number
from musvmstat.output.tex import LETTERS

_AXIS_LABELS = {
    "mu": f"Penalty {LETTERS['mu']} (simpler rules to the right)",
    "tau": f"Kernel parameter {LETTERS['tau']}",
    "degree": "Degree",
    "rho": f"Class-margin parameter {LETTERS['rho']}",
}


class Cut(NamedTuple):
    """The candidates that differ from the chosen one only in the parameters shown."""

    positions: Array  # in the search, sorted by those parameters
    values: dict[str, Array]  # of each parameter shown, one a position
    held: str  # the other tuned parameters' values, in words


def varied(tuning: Tuning) -> list[str]:
    """The parameters that vary, mu first, leaving aside the anchor's own candidate."""
    settings = [tuning.candidates[j] for j in _finite(tuning)]
    return [name for name in _AXIS_LABELS if len({s.get(name) for s in settings}) > 1]


def cut(tuning: Tuning, shown: list[str]) -> Cut:
    finite = _finite(tuning)
    centre = tuning.chosen if tuning.chosen in finite else max(finite, key=tuning.mean.__getitem__)
    held = {name: tuning.candidates[centre][name] for name in varied(tuning) if name not in shown}
    positions = sorted(
        (j for j in finite if held.items() <= tuning.candidates[j].items()),
        key=lambda j: [tuning.candidates[j][name] for name in shown],
    )
    values = {name: np.array([tuning.candidates[j][name] for j in positions]) for name in shown}
    words = ", ".join(f"{LETTERS.get(name, name)} = {number(v, 3)}" for name, v in held.items())
    return Cut(np.array(positions), values, f", at {words}" if words else "")


def axis_label(name: str) -> str:
    return _AXIS_LABELS[name]


def parameter_axis(axes: Axes, name: str, values: Array, held: str = "") -> None:
    """Call it after drawing: the ticks of a log axis depend on its range."""
    axes.set_xlabel(axis_label(name) + held)
    if name in ("mu", "tau"):
        axes.set_xscale("log")
        style.log_ticks(axes.xaxis)
    else:
        axes.set_xticks(values, [number(value, 3) for value in values])


def _finite(tuning: Tuning) -> list[int]:
    return [j for j, setting in enumerate(tuning.candidates) if setting.get("mu") != np.inf]
