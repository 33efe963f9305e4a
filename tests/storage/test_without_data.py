"""save(data=False): what the file must not hold, and what the loaded fit can still do."""

import io
import pickle
import warnings
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

from musvmstat import MusvmWarning, Regions, Utility, compare, load_fit, logit, musvm, quantile_svm
from musvmstat.core.errors import InputError, NotApplicableError

N = 211
GAIN = Utility(true_positive="stake", false_positive=-1.5)
THREE = Utility.from_table({"no": (0, 0), "half": (-0.4, "0.6 * stake"), "yes": (-1.5, "stake")})


def people(n, seed):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, n))
    columns = {
        "y": x + z**2 + noise > 1,
        "level": x + noise,
        "x": x,
        "z": z,
        "stake": rng.uniform(1, 3, n),
        "w": rng.uniform(1, 2, n),
        "area": rng.choice(["east", "west"], n),
        "email": [f"secret{i}@{'ab'[i % 2]}" for i in range(n)],
        "firm": [f"secret firm {i // 3}" for i in range(n)],
        "t": seed * 1000 + np.arange(n),
    }
    return pd.DataFrame(columns, index=[f"secret {i}" for i in range(n)])


DATA, NEW = people(N, 1), people(80, 2)
PLAIN, TUNED = "y ~ x + z", {"mu": [0.1, 0.01], "cv": 3, "n_jobs": 1}
RBF = {"kernel": "rbf", "tau": 0.5}
EXPLICIT = {
    "linear": lambda: musvm(PLAIN, DATA, GAIN, weights="w", cluster="firm", **TUNED),
    "own folds": lambda: musvm(
        PLAIN, DATA, GAIN, mu=[1, 0.1], cv=np.resize(["secret a", "secret b"], N), weights=DATA["w"]
    ),
    "tested text": lambda: logit("y ~ x + area + email.str.endswith('a')", DATA, GAIN),
    "timed": lambda: musvm("y ~ x + lag(z)", DATA, GAIN, time="t", **TUNED),
    "voronoi": lambda: musvm(PLAIN, DATA, GAIN, regions=2, anchor="logit", **TUNED),
    "by column": lambda: musvm(PLAIN, DATA, GAIN, regions=Regions(by="area"), **TUNED),
    "three actions": lambda: musvm(PLAIN, DATA, THREE, **TUNED),
    "quantile": lambda: quantile_svm("level ~ x + z", DATA, 0.3, **TUNED),
    "learnt": lambda: musvm(PLAIN, DATA, GAIN, kernel="auto", n_jobs=1),
}
KERNEL = {"rbf": lambda: musvm(PLAIN, DATA, GAIN, **RBF, **TUNED)}


@cache
def fitted(kind):
    return (EXPLICIT | KERNEL)[kind]()


def bare(fit, folder):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The file leaves")
        return load_fit(fit.save(folder / "rule", data=False))


def opened(path):
    """All the bytes of a file's members, and its arrays."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    arrays = [np.load(io.BytesIO(members[name])) for name in members if name.endswith(".npy")]
    return b"".join(members.values()), arrays


def count_found(values, content):
    values = values[values != values.round(6)]  # a score of 1 is nobody's
    return sum(x.tobytes() in content or repr(float(x)).encode() in content for x in values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", EXPLICIT)
def test_the_bytes_hold_no_row(kind, tmp_path):
    fit = fitted(kind)
    whole, _ = opened(fit.save(tmp_path / "whole"))
    assert b"secret" in whole and count_found(DATA["x"].to_numpy(), whole) >= N - 1
    content, arrays = opened(fit.save(tmp_path / "rule", data=False))
    assert b"secret" not in content
    # A column's least and greatest values stay for `check`, and a curve's knots are quantiles.
    for values in (*(DATA[name] for name in ("x", "z", "stake", "w", "level")), fit.fittedvalues):
        assert count_found(values.to_numpy(), content) <= (8 if kind == "learnt" else 2)
    # Outcomes, folds, multipliers and positions would each be a long array or a long list.
    assert max(max(array.shape) for array in arrays) < N / 4
    assert len(content) < len(whole) and content.count(b"true") + content.count(b"false") < N / 4


def test_a_kernel_rule_keeps_its_support_vectors_alone_and_says_so(tmp_path):
    fit = fitted("rbf")
    support = fit.support_vectors[["x", "z"]]
    assert len(support) < N
    with pytest.warns(MusvmWarning, match=rf"one person's covariates.*\({len(support)} here\)"):
        path = fit.save(tmp_path / "rule", data=False)
    content, arrays = opened(path)
    assert b"secret" not in content
    assert sorted(a.shape for a in arrays if len(a) > 10) == [(len(support),), (len(support), 2)]
    basis = load_fit(path)._study.rule.basis
    np.testing.assert_allclose(basis.centres * basis.scaling.scale + basis.scaling.center, support)


def test_a_region_of_one_row_is_disclosed(tmp_path):
    data = DATA.assign(x=np.where(np.arange(N) == 5, 500.0, DATA["x"]))
    fit = musvm("y ~ x", data, GAIN, regions=Regions(2, share=0, overlap=0), mu=0.1)
    with pytest.warns(MusvmWarning, match=r"region centres that are the covariates.*\(1 here\)"):
        fit.save(tmp_path / "rule", data=False)


@pytest.mark.filterwarnings("ignore::musvmstat.MusvmWarning")
@pytest.mark.parametrize("kind", [*EXPLICIT, *KERNEL])
def test_it_predicts_evaluates_checks_and_exports_as_before(kind, tmp_path):
    fit = fitted(kind)
    rule = pickle.loads(pickle.dumps(bare(fit, tmp_path)))
    assert_series_equal(rule.predict(NEW, "score"), fit.predict(NEW, "score"), check_exact=True)
    assert_frame_equal(rule.evaluate(NEW), fit.evaluate(NEW))
    odd = NEW.assign(x=np.where(np.arange(80) == 3, -999, NEW["x"]))
    assert_frame_equal(rule.check(odd), fit.check(odd).query("column != 'email'"))
    assert_frame_equal(rule.tidy(), fit.tidy()[["term", "estimate"]])
    assert repr(rule) == repr(fit)
    exported = [each.export(tmp_path / "rule.py").read_text("utf-8") for each in (rule, fit)]
    assert exported[0] == exported[1] and "secret" not in exported[0]
    text = rule.summary().as_text()
    assert f"{fit.nobs} used, and not saved" in text and fit._study.description.name in text


@pytest.mark.parametrize(
    ("kind", "caution"),
    [("timed", "not after the last training period, 1210"), ("own folds", "weights were an array")],
)
def test_it_keeps_the_cautions_about_a_holdout(kind, caution, tmp_path):
    with pytest.warns(MusvmWarning) as caught:
        bare(fitted(kind), tmp_path).evaluate(DATA)
    assert any(caution in str(warning.message) for warning in caught)


@pytest.mark.filterwarnings("ignore::musvmstat.MusvmWarning")
def test_it_is_compared_refitted_and_saved_again(tmp_path):
    fits = {"a": fitted("linear"), "b": fitted("voronoi").update(weights="w", cluster="firm")}
    rules = {name: bare(fit, tmp_path) for name, fit in fits.items()}
    assert_frame_equal(compare(rules, NEW).table, compare(fits, NEW).table)
    assert_series_equal(rules["a"].update(data=DATA).params, fits["a"].params)
    assert rules["b"].save(tmp_path / "again").read_bytes() == (tmp_path / "rule").read_bytes()


@pytest.mark.parametrize(
    "ask",
    [
        lambda rule: rule.predict(),
        lambda rule: rule.fittedvalues,
        lambda rule: rule.support_vectors,
        lambda rule: rule.cv.folds,
        lambda rule: rule.validate(),
        lambda rule: rule.plot(),
        lambda rule: rule.report("never.html", NEW),
        lambda rule: rule.update(mu=1),
    ],
)
def test_a_member_that_needs_the_rows_says_so(ask, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(NotApplicableError, match=r"saved with data=False.*needs its training rows"):
        ask(bare(fitted("linear"), tmp_path))


def test_data_is_true_or_false(tmp_path):
    with pytest.raises(InputError, match="data must be True or False"):
        fitted("linear").save(tmp_path / "rule", data=DATA)
