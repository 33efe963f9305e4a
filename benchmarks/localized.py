"""Localized fits: speed beside liquidSVM, growth to a million rows, and accuracy.

`peer` and `scale` use wall time on two cores, so they need a quiet machine.
"""

import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.designs import CALLING, MARKETING, WAVES
from benchmarks.timing import show_ratio
from musvmstat import compare, datasets, logit, musvm
from musvmstat.simulation import preference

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
    if python is None:
        print("Skipped: pass --liquid with an interpreter that has liquidSVM.")
        return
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
        X, X_new = data.drop(columns="y"), new.drop(columns="y")
        np.savez(given, X=X, y=data["y"], X_new=X_new, y_new=new["y"])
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
    clients = datasets.load("bank_marketing").sample(frac=0.1 if quick else 1, random_state=0)
    known, new = clients.iloc[len(clients) // 4 :], clients.iloc[: len(clients) // 4]
    fits = {"logit": logit(MARKETING, known, CALLING)}
    for name, anchor in (("localized", None), ("localized, anchored", "logit")):
        fits[name] = musvm(MARKETING, known, CALLING, kernel="rbf", regions="auto", anchor=anchor)
    print(f"bank_marketing: fitted to {len(known):,} rows, scored on the other {len(new):,}")
    print(compare(fits, new, baseline="logit").table.round(4).to_string())


def accuracy(quick):
    regret(quick)
    against_global(quick)
    bank(quick)
