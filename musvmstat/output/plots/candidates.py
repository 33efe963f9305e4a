"""The candidates of a search, as the axes of a plot."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from musvmstat.core.arrays import Array
from musvmstat.core.description import Parameter
from musvmstat.core.numerals import number
from musvmstat.output import style
from musvmstat.output.tex import LETTERS
from musvmstat.training.study import Study


class Cut(NamedTuple):
    """The candidates that differ from the chosen one only in the parameters shown."""

    positions: Array  # in the search, sorted by those parameters
    values: list[Array]  # of each parameter shown, one a position
    held: str  # the other tuned parameters' values, in words


def varied(study: Study) -> list[Parameter]:
    """The parameters that vary in the search, leaving aside an anchor's own candidate."""
    settings = _challengers(study).values()
    parameters = study.description.parameters
    return [one for one in parameters if len({s.get(one.name) for s in settings}) > 1]


def cut(study: Study, shown: list[Parameter]) -> Cut:
    tuning, settings = study.tuning, _challengers(study)
    assert tuning is not None
    centre = tuning.chosen
    if centre not in settings:
        centre = max(settings, key=tuning.mean.__getitem__)
    held = {one.name: settings[centre][one.name] for one in varied(study) if one not in shown}
    positions = sorted(
        (j for j, setting in settings.items() if held.items() <= setting.items()),
        key=lambda j: [settings[j][one.name] for one in shown],
    )
    values = [np.array([settings[j][one.name] for j in positions]) for one in shown]
    words = ", ".join(f"{LETTERS.get(name, name)} = {number(v, 3)}" for name, v in held.items())
    return Cut(np.array(positions), values, f", at {words}" if words else "")


def axis_label(parameter: Parameter) -> str:
    return parameter.label.format(symbol=LETTERS.get(parameter.name, parameter.name))


def parameter_axis(axes: Axes, parameter: Parameter, values: Array, held: str = "") -> None:
    """Call it after drawing: the ticks of a log axis depend on its range."""
    axes.set_xlabel(axis_label(parameter) + held)
    if parameter.logarithmic:
        axes.set_xscale("log")
        style.log_ticks(axes.xaxis)
    else:
        axes.set_xticks(values, [number(value, 3) for value in values])


def _challengers(study: Study) -> dict[int, dict[str, float]]:
    """The candidates by their position, but for one that leaves an anchor as it is."""
    candidates = enumerate(study.tuning.candidates if study.tuning else ())
    return {j: setting for j, setting in candidates if not study.estimator.is_incumbent(setting)}
