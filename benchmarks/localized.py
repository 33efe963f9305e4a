"""Localized fits: speed beside liquidSVM, growth to a million rows, and accuracy.

    python -m benchmarks.localized [--quick] [--liquid PYTHON] [PART ...]

`peer` and `scale` use wall time on two cores, so they need a quiet machine. `peer` also needs an
interpreter that has liquidSVM; docs/localized.md shows how to make one.
"""

import argparse
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy.special import expit

from benchmarks.timing import show_ratio
from musvmstat import Utility, compare, datasets, logit, musvm
from musvmstat.simulation import Design, preference

COVARIATES = ["x1", "x2", "x3", "x4", "x5"]
WAVES = Design(
    "waves",
    covariates=lambda rng, n: pd.DataFrame(rng.normal(size=(n, 5)), columns=COVARIATES),
    probability=lambda d: expit(2 * np.sin(2 * d["x1"]) * d["x2"] + d["x3"] ** 2 - 1 + d["x4"]),
    utility=Utility.from_cutoff(0.5),
    formula="y ~ " + " + ".join(COVARIATES),
)
TEST_ROWS, TRAINING_SEED, TEST_SEED = 50_000, 101, 100


def fit(design, data, regions="auto", cv=10):
    arguments = {"kernel": "rbf", "regions": regions, "cv": cv, "n_jobs": 2}
    return musvm(design.formula, data, design.utility, **arguments)


def timed_fit(data, cv=10):
    start = time.perf_counter()
    return fit(WAVES, data, cv=cv), time.perf_counter() - start


def error_rate(new, actions):
    """In percent, from the known probabilities, which takes the outcomes' noise out."""
    P = WAVES.probability(new)
    return 100 * np.where(np.asarray(actions) > 0, 1 - P, P).mean()


def percent_of_oracle(design, new, actions):
    table = design.utility.table(new)
    gain = (table["b"] * (design.probability(new) - table["c"])).to_numpy()
    return 100 * gain @ np.asarray(actions) / np.abs(gain).sum()


def peer(quick, python):
    new = WAVES.sample(TEST_ROWS, TEST_SEED)
    print(f"The least possible test error is {error_rate(new, WAVES.probability(new) - 0.5):.2f}%")
    for n in (4_000,) if quick else (50_000, 100_000):
        data = WAVES.sample(n, TRAINING_SEED)
        their_seconds, their_actions = liquid(python, data, new)
        their_error = error_rate(new, their_actions)
        for cv in (10, 5):  # our default, and liquidSVM's
            ours, seconds = timed_fit(data, cv)
            error, case = error_rate(new, ours.predict(new)), f"{n:,} rows, cv={cv}"
            detail = f"{seconds:.1f} s against {their_seconds:.1f} s"
            show_ratio(
                f"liquidSVM's time over ours, {case}", their_seconds / seconds, ">= 2", detail
            )
            detail = f"{error:.2f}% against {their_error:.2f}%"
            show_ratio(f"Our error over liquidSVM's, {case}", error / their_error, "<= 1", detail)


def liquid(python, data, new):
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "given.npz"), Path(folder, "result.npz")
        np.savez(given, X=data[COVARIATES], y=data["y"], X_new=new[COVARIATES], y_new=new["y"])
        command = [python, Path(__file__).with_name("liquid_peer.py"), given, result, "2"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with np.load(result) as found:
            return float(found["seconds"]), found["actions"]


def scale(quick):
    fit(WAVES, WAVES.sample(16_000))  # start the workers, which would flatter the ratio
    new, seconds, peak, done = WAVES.sample(TEST_ROWS, TEST_SEED), [], [0], threading.Event()

    def watch():
        while not done.wait(0.25):
            with suppress(psutil.NoSuchProcess):
                family = [psutil.Process(), *psutil.Process().children(recursive=True)]
                peak[0] = max(peak[0], sum(process.memory_info().rss for process in family))

    threading.Thread(target=watch, daemon=True).start()
    for n in (8_000, 16_000) if quick else (100_000, 1_000_000):
        result, taken = timed_fit(WAVES.sample(n, TRAINING_SEED))
        seconds.append(taken)
        print(f"{n:,} rows: {taken:.1f} s, test error {error_rate(new, result.predict(new)):.2f}%")
    done.set()
    show_ratio("Growth in time", seconds[1] / seconds[0], "none" if quick else "<= 12")
    show_ratio("Peak resident memory with the workers, GB", peak[0] / 1e9, "< 4")


def regret(quick):
    print("Regret: 100 minus the percent of oracle utility")
    for design in (WAVES, preference(4)):
        new = design.sample(TEST_ROWS, TEST_SEED)
        for n in (1_000, 4_000) if quick else (3_000, 12_000, 48_000):
            actions = fit(design, design.sample(n, TRAINING_SEED)).predict(new)
            regret = 100 - percent_of_oracle(design, new, actions)
            print(f"  {design.name:<14}{n:>8,} rows {regret:6.2f}", flush=True)


def against_global(quick):
    n, shortfalls = 1_000 if quick else 5_000, []
    print(f"Percent of oracle utility, one sample of {n:,} rows each")
    for design in map(preference, (1, 2, 3, 4)):
        data, new = design.sample(n, TRAINING_SEED), design.sample(20_000, TEST_SEED)
        local, whole = (
            percent_of_oracle(design, new, fit(design, data, regions).predict(new))
            for regions in ("auto", None)
        )
        shortfalls.append(whole - local)
        print(f"  {design.name}: localized {local:.1f}, global {whole:.1f}", flush=True)
    detail = f"at most {max(shortfalls):.1f}"
    show_ratio("Points lost to the global rule, on average", np.mean(shortfalls), "<= 3", detail)


def bank(quick):
    """Whom to call, if a call costs 1 and a deposit earns 6, or 10 from a large balance."""
    clients = datasets.load("bank_marketing").sample(frac=0.1 if quick else 1, random_state=0)
    calling = Utility(true_positive="5 + 4 * (balance > 1000)", false_positive=-1)
    formula = "subscribed ~ . - duration - contacts"
    known, new = clients.iloc[len(clients) // 4 :], clients.iloc[: len(clients) // 4]
    fits = {"logit": logit(formula, known, calling)}
    for name, anchor in (("localized", None), ("localized, anchored", "logit")):
        fits[name] = musvm(formula, known, calling, kernel="rbf", regions="auto", anchor=anchor)
    print(f"bank_marketing: fitted to {len(known):,} rows, scored on the other {len(new):,}")
    print(compare(fits, new, baseline="logit").table.round(4).to_string())


PARTS = {"regret": regret, "global": against_global, "bank": bank, "scale": scale}


def main(quick, parts=(), liquid_python=None):
    for part in parts or ["peer", *PARTS]:
        if part != "peer":
            PARTS[part](quick)
        elif liquid_python:
            peer(quick, liquid_python)
        else:
            print("Skipping liquidSVM: pass --liquid with an interpreter that has it.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"peer, {', '.join(PARTS)}; all if none is named")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--liquid", metavar="PYTHON")
    given = parser.parse_args()
    if unknown := set(given.parts) - {"peer", *PARTS}:
        parser.error(f"there is no part named {unknown.pop()}")
    main(given.quick, given.parts, given.liquid)
