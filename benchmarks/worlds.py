"""Populations in which a rule's expected utility is known, by quadrature from the true P(x)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, special, stats

from musvmstat import Utility
from musvmstat.simulation import Design, preference

EVEN = Utility.from_cutoff(0.5, b=20)
Rng = np.random.Generator


class World(NamedTuple):
    draw: Callable[[int, Rng], pd.DataFrame]
    nodes: pd.DataFrame  # equally likely covariates, with P(y = 1 | x) as the column p
    formula: str
    utility: Utility
    psi_max: Any = None  # None: the betting bound does not apply
    options: dict[str, Any] = {}  # noqa: RUF012


def _midpoints(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count


def _independent(design: Design, nodes: dict[str, np.ndarray], psi_max: Any) -> World:
    frame = pd.DataFrame(nodes)
    frame["p"] = design.probability(frame)
    return World(design.sample, frame, design.formula, design.utility, psi_max)


def _on_a_line(probability: Callable[[Any], Any], utility: Utility, psi_max: Any) -> World:
    design = Design("", lambda rng, n: {"x": rng.random(n)}, probability, utility, "y ~ x")
    return _independent(design, {"x": _midpoints(1000)}, psi_max)


def _probit(noise: Callable[[int, Rng], np.ndarray], options: dict[str, Any]) -> World:
    """y = sign(x + e), where x and e are independent draws of a standard normal process."""

    def draw(n: int, rng: Rng) -> pd.DataFrame:
        x, rows = noise(n, rng), np.arange(n)
        y = np.where(x + noise(n, rng) > 0, 1, -1)
        data = pd.DataFrame({"x": x, "y": y, "t": rows, "group": rows // 10, "w": 1.0})
        if "weights" in options:  # keep half of the positive rows, and count each twice
            data = data.assign(w=1.0 + (y > 0))[(y < 0) | (rng.random(n) < 0.5)]
        return data

    x = special.ndtri(_midpoints(1000))
    return World(draw, pd.DataFrame({"x": x, "p": special.ndtr(x)}), "y ~ x", EVEN, None, options)


def _autoregressive(n: int, rng: Rng) -> np.ndarray:
    return signal.lfilter([np.sqrt(0.75)], [1, -0.5], rng.normal(size=n + 30))[30:]


def _clustered(n: int, rng: Rng) -> np.ndarray:
    return (rng.normal(size=n // 10).repeat(10) + rng.normal(size=n)) / np.sqrt(2)


_SQUARE = 7 * np.reshape(np.meshgrid(_midpoints(61), _midpoints(59)), (2, -1)) - 3.5
_LINE = {"x": 5 * stats.beta.ppf(_midpoints(1000), 1, 1.3) - 2.5}
_PLANE = {"x1": _SQUARE[0], "x2": _SQUARE[1]}
PREFERENCES = {
    1: _independent(preference(1), _LINE, 10),
    2: _independent(preference(2), _LINE, 11.25),
    3: _independent(preference(3), _PLANE, (5, 15)),
    4: _independent(preference(4), _PLANE, (15, 45)),
}
NO_SIGNAL = _on_a_line(lambda data: np.full(len(data), 0.5), EVEN, 10)
RARE_LOSS = _on_a_line(
    lambda data: np.where(data["x"] > 0.2, 0.992, 0.7),
    Utility(true_positive=1, false_positive=-50),
    (1, 50),
)
SERIES = _probit(_autoregressive, {"time": "t"})
SURVEY = _probit(_clustered, {"cluster": "group", "weights": "w"})


def true_values(world: World, actions: np.ndarray) -> np.ndarray:
    """The mean utility of these actions at the nodes, and their gain over the better constant."""
    U, p = world.utility.table(world.nodes), world.nodes["p"]
    positive = (p * U["true_positive"] + (1 - p) * U["false_positive"]).to_numpy()
    negative = (p * U["false_negative"] + (1 - p) * U["true_negative"]).to_numpy()
    value = np.where(np.asarray(actions) > 0, positive, negative).mean(axis=-1)
    return np.stack([value, value - max(positive.mean(), negative.mean())], axis=-1)


def true_losses(world: World, actions: np.ndarray) -> tuple[np.ndarray, float]:
    """The expected loss of these actions against hindsight, and that of the better constant."""
    U, p = world.utility.table(world.nodes), world.nodes["p"]
    hindsight = (p * U["true_positive"] + (1 - p) * U["true_negative"]).mean()
    value, gain = np.moveaxis(true_values(world, actions), -1, 0)
    return hindsight - value, float(np.mean(hindsight - value + gain))


def panel(people: int, shocks: np.ndarray, rng: Rng) -> pd.DataFrame:
    """y = sign(x + shock of the wave + e), where half of the variance of x and e is a person's."""
    waves = len(shocks)
    x, e = (rng.normal(size=(2, people, 1)) + rng.normal(size=(2, people, waves))) / np.sqrt(2)
    person, wave = np.divmod(np.arange(people * waves), waves)
    y = np.where(x + shocks + e > 0, 1, -1)
    return pd.DataFrame({"person": person, "wave": wave, "x": x.ravel(), "y": y.ravel()})


def panel_world(shock: float, spread: float = 0.0) -> World:
    """The population of `panel` in a wave whose shock has this mean and standard deviation."""
    x = SERIES.nodes["x"]
    return SERIES._replace(
        nodes=x.to_frame().assign(p=special.ndtr((x + shock) / np.hypot(1, spread)))
    )
