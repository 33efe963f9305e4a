"""Coverage from enough replications to fail: each limit is three Monte Carlo errors from 95%.

benchmarks/coverage.py measures the same with real fits, which are too slow for that here.
"""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks import coverage, worlds
from musvmstat import MusvmWarning, logit
from musvmstat.core.averages import average
from musvmstat.core.sample import Sample
from musvmstat.inference.schedules import repeated, schedule


def least(replications):
    return 0.95 - 3 * np.sqrt(0.95 * 0.05 / replications)


def holds(values, sample, truth=0.0):
    mean, se, dof = average(values, sample)
    return abs(mean - truth) <= stats.t.ppf(0.975, dof) * se


def test_a_holdout_covers_without_being_wide():
    world, rng = worlds.PREFERENCES[3], np.random.default_rng(0)
    fit = logit(world.formula, world.draw(300, rng), world.utility)
    truth = worlds.true_values(world, fit.predict(world.nodes))
    rows, size, replications = world.draw(60_000, rng), 200, 300
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MusvmWarning)
        tables = [fit.evaluate(rows[i * size : (i + 1) * size]) for i in range(replications)]
    found = [coverage.covered(table, truth, "new") for table in tables]
    assert least(replications) <= np.mean([each["new: mean_utility"] for each in found]) <= 0.99
    assert least(replications) <= np.mean([each["new: gain"] for each in found])


@pytest.mark.parametrize("repeats", [1, 6])
def test_forward_validation_covers_a_rule_that_follows_noise(repeats):
    """The rule takes the side of the past's majority, the worst case for a mean over orderings."""
    n, replications, rng = 200, 1000, np.random.default_rng(1)
    rows = Sample(np.empty((n, 0)), np.ones(n), np.ones(n))
    plans = repeated(schedule(rows, 0, 1), 0, repeats)
    steps = [(plan.number, past, ahead) for plan in plans for past, ahead in plan]
    cases = np.concatenate([ahead for *_, ahead in steps])
    orderings = np.concatenate([np.full(len(ahead), number) for number, _, ahead in steps])
    scored = replace(rows.take(cases), orderings=orderings, cases=cases)
    by_row = replace(rows.take(cases), clusters=cases)
    ours, naive = [], []
    for y in rng.normal(size=(replications, n)):
        payoffs = np.concatenate([np.sign(y[past].sum()) * y[ahead] for _, past, ahead in steps])
        ours.append(holds(payoffs, scored))
        naive.append(holds(payoffs, by_row))
    assert least(replications) <= np.mean(ours) <= 0.975
    if repeats > 1:
        assert np.mean(naive) < 0.85


def test_two_way_clusters_cover_where_one_way_does_not():
    rng, replications = np.random.default_rng(2), 600
    person, wave = np.divmod(np.arange(600), 15)
    one_way = Sample(np.empty((600, 0)), np.ones(600), np.ones(600), clusters=person)
    one_way = replace(one_way, periods=wave, has_units=True)
    two_way = replace(one_way, second_clusters=wave)
    draws = [
        rng.normal(size=40)[person] + rng.normal(size=15)[wave] + rng.normal(size=600)
        for _ in range(replications)
    ]
    assert least(replications) <= np.mean([holds(values, two_way) for values in draws]) <= 0.985
    assert np.mean([holds(values, one_way) for values in draws]) < 0.8


@pytest.mark.parametrize("name", ["no signal", "panel, three waves"])
def test_the_benchmark_runs(name):
    assert "validate: gain" in [each.interval for each in coverage.measure(name, 1)]


def test_the_true_values_are_those_of_a_large_sample():
    for world in (coverage.FIRST, coverage.SECOND, coverage.SERIES, coverage.SURVEY):
        data = world.draw(200_000, np.random.default_rng(0))
        U, column = world.utility.table(data), world.nodes.columns[0]
        approve = np.where(data["y"] > 0, U["true_positive"], U["false_positive"])
        earned = np.average(approve * np.sign(data[column] - 0.5), weights=data.get("w"))
        truth = coverage.true_values(world, world.nodes[column] - 0.5)[0]
        assert earned == pytest.approx(truth, abs=0.06)
