"""How often the 95% intervals hold each replication's own true value.

The truth is the fitted rule's expected utility, by quadrature from the known P(x). For forward
validation it is the average over the scored rows of the true value of the rule that decided each.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, special, stats

from musvmstat import MusvmWarning, Utility, compare, logit, musvm
from musvmstat.core.parallel import generator
from musvmstat.inference.validate import assess_forward
from musvmstat.simulation import Design, preference

LEVEL, SEED, REPLICATIONS = 0.95, 2024, 400
TRAINING_ROWS, NEW_ROWS, FORWARD_ROWS = 300, 500, 400
EVEN = Utility.from_cutoff(0.5, b=20)
FIXED = {"kernel": "rbf", "mu": 0.003, "tau": 1.0, "n_jobs": 1}
TUNED = FIXED | {"mu": [0.03, 0.003], "tau": [0.25, 2.0], "cv": 3}

Rng = np.random.Generator
Trial = Callable[[Rng], dict[str, bool]]  # whether each named interval covered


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
FIRST = _independent(preference(1), {"x": 5 * stats.beta.ppf(_midpoints(1000), 1, 1.3) - 2.5}, 10)
SECOND = _independent(preference(3), {"x1": _SQUARE[0], "x2": _SQUARE[1]}, (5, 15))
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


def _covered(table: pd.DataFrame, truth: np.ndarray) -> dict[str, bool]:
    return dict((table["lower"] <= truth) & (truth <= table["upper"]))


def holdout(world: World, rng: Rng) -> dict[str, bool]:
    data, new = world.draw(TRAINING_ROWS, rng), world.draw(NEW_ROWS, rng)
    fit = musvm(world.formula, data, world.utility, **FIXED, **world.options)
    truth = true_values(world, fit.predict(world.nodes))
    covered = _covered(fit.evaluate(new, LEVEL), truth)
    if world.psi_max is not None:
        covered["betting"] = _covered(fit.evaluate(new, LEVEL, world.psi_max), truth)["gain"]
    return covered


@dataclass(frozen=True)
class _Recording:
    """A learner that keeps the rule of each step."""

    inner: Any
    rules: list[Any] = field(default_factory=list)

    def learn(self, *arguments: Any) -> Any:
        learnt = self.inner.learn(*arguments)
        self.rules.append(learnt.rule)
        return learnt


def forward(world: World, rng: Rng) -> dict[str, bool]:
    data = world.draw(FORWARD_ROWS, rng)
    # Only the steps need tuning, so the fit to all rows is the cheap one.
    study = musvm(world.formula, data, world.utility, **(TUNED | FIXED), **world.options)._study
    grid = {name: tuple(TUNED[name]) for name in ("mu", "tau")}
    learner = _Recording(replace(study.spec.learner, inner=replace(study.spec.estimator, **grid)))
    study = replace(study, spec=replace(study.spec, learner=learner))
    table = assess_forward(study, LEVEL, step=70).table  # four steps of equal size
    _, nodes = study.read(world.nodes, outcome=False)
    truth = true_values(world, np.array([rule.score(nodes) for rule in learner.rules]))
    return _covered(table, truth.mean(axis=0))


def near_identical(rng: Rng) -> dict[str, bool]:
    data, new = SECOND.draw(TRAINING_ROWS, rng), SECOND.draw(NEW_ROWS, rng)
    fits = {k: logit(SECOND.formula, data[k:], SECOND.utility, n_jobs=1) for k in (0, 10)}
    one, other = (true_values(SECOND, fit.predict(SECOND.nodes))[0] for fit in fits.values())
    lead = compare(fits, new, level=LEVEL).table.iloc[1]
    return {"difference": lead["lower"] <= other - one <= lead["upper"]}


def tuned_on_scored_rows(rng: Rng) -> dict[str, bool]:
    """Choose a feature's frequency by its profit on the new rows, then score those same rows."""
    data, new = NO_SIGNAL.draw(TRAINING_ROWS, rng), NO_SIGNAL.draw(NEW_ROWS, rng)
    frequencies = 6 * np.arange(1, 51)
    # A logit on one feature without intercept takes the sign of that feature's covariance with y.
    slopes = np.sin(np.outer(frequencies, data["x"])) @ data["y"]
    profits = np.sign(slopes[:, None] * np.sin(np.outer(frequencies, new["x"]))) @ new["y"]
    best = logit(f"y ~ sin({frequencies[profits.argmax()]} * x) - 1", data, EVEN, n_jobs=1)
    truth = true_values(NO_SIGNAL, best.predict(NO_SIGNAL.nodes))
    return {"mean_utility": _covered(best.evaluate(new, LEVEL), truth)["mean_utility"]}


class Experiment(NamedTuple):
    trial: Trial
    must_fail: tuple[str, ...] = ()
    may_fail: tuple[str, ...] = ()


EXPERIMENTS = {
    "holdout, Preference 1": Experiment(partial(holdout, FIRST)),
    "holdout, Preference 3": Experiment(partial(holdout, SECOND)),
    "holdout, no signal": Experiment(partial(holdout, NO_SIGNAL)),
    "holdout, AR(1) at 0.5": Experiment(partial(holdout, SERIES)),
    "holdout, clusters and weights": Experiment(partial(holdout, SURVEY)),
    "holdout, rare large losses": Experiment(
        partial(holdout, RARE_LOSS), may_fail=("mean_utility", "gain")
    ),
    "forward, Preference 1": Experiment(partial(forward, FIRST)),
    "forward, Preference 3": Experiment(partial(forward, SECOND)),
    "forward, no signal": Experiment(partial(forward, NO_SIGNAL)),
    "forward, AR(1) at 0.5": Experiment(partial(forward, SERIES)),
    "compare, near-identical rules": Experiment(near_identical),
    "control, tuned on scored rows": Experiment(tuned_on_scored_rows, must_fail=("mean_utility",)),
}


class Coverage(NamedTuple):
    interval: str
    share: float
    se: float
    holds: bool  # within 3 Monte Carlo standard errors of nominal, or above


def measure(name: str, replications: int) -> Iterator[Coverage]:
    outcomes = defaultdict(list)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MusvmWarning)
        for replication in range(replications):
            rng = generator(SEED, list(EXPERIMENTS).index(name), replication)
            for interval, covered in EXPERIMENTS[name].trial(rng).items():
                outcomes[interval].append(covered)
    least = LEVEL - 3 * np.sqrt(LEVEL * (1 - LEVEL) / replications)
    for interval, covered in outcomes.items():
        share = float(np.mean(covered))
        yield Coverage(interval, share, np.sqrt(share * (1 - share) / replications), share >= least)


def main(quick: bool) -> None:
    print(f"{'':<32}{'interval':<14}{'runs':>5}{'coverage':>10}{'s.e.':>7}")
    for name, experiment in EXPERIMENTS.items():
        replications = 25 if quick else REPLICATIONS
        for interval, share, se, holds in measure(name, replications):
            verdict = "holds" if holds else "FAILS"
            if interval in experiment.must_fail:
                verdict = "HOLDS, BUT MUST FAIL" if holds else "fails, as it must"
            elif interval in experiment.may_fail and not holds:
                verdict = "fails, as documented"
            figures = f"{replications:>5}{share:>10.3f}{se:>7.3f}"
            print(f"{name:<32}{interval:<14}{figures}  {verdict}", flush=True)
