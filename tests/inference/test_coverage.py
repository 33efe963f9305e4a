"""A small seeded run of benchmarks/coverage.py."""

import numpy as np
import pytest

from benchmarks import coverage


@pytest.mark.parametrize(
    ("name", "replications"),
    [
        ("holdout, Preference 1", 25),
        ("holdout, rare large losses", 25),
        ("forward, Preference 3", 15),
        ("forward, no signal", 15),
        ("forward, AR(1) at 0.5", 15),
        ("control, tuned on scored rows", 15),
    ],
)
def test_coverage(name, replications):
    experiment = coverage.EXPERIMENTS[name]
    for found in coverage.measure(name, replications):
        if found.interval not in experiment.may_fail:
            assert found.holds == (found.interval not in experiment.must_fail), found


def test_the_true_values_are_those_of_a_large_sample():
    for world in (coverage.FIRST, coverage.SECOND, coverage.SERIES, coverage.SURVEY):
        data = world.draw(200_000, np.random.default_rng(0))
        U, column = world.utility.table(data), world.nodes.columns[0]
        approve = np.where(data["y"] > 0, U["true_positive"], U["false_positive"])
        earned = np.average(approve * np.sign(data[column] - 0.5), weights=data.get("w"))
        truth = coverage.true_values(world, world.nodes[column] - 0.5)[0]
        assert earned == pytest.approx(truth, abs=0.06)
