"""What every estimator's function shares: from a call to a `Fit`, and from a `Fit` to its update.

An estimator registers a recipe, which turns its own arguments into a target and a learner.
"""

import difflib
import inspect
import numbers
import platform
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from musvmstat.core import validation as check
from musvmstat.core.errors import InputError, warn
from musvmstat.core.functions import UserFunction
from musvmstat.core.parallel import Execution
from musvmstat.core.targets import Target
from musvmstat.estimators.likelihood import SEPARATED
from musvmstat.estimators.machine import Machine
from musvmstat.estimators.max_utility import MaxUtility
from musvmstat.expressions.scope import Scope
from musvmstat.inputs.formula import update_formula
from musvmstat.inputs.rows import Rows
from musvmstat.inputs.schema import Schema, declare
from musvmstat.learners.protocol import Learner
from musvmstat.learners.splits import Splitter
from musvmstat.results.fit import Fit, Source
from musvmstat.training.model import Spec, train
from musvmstat.training.own_folds import own_folds
from musvmstat.training.study import Call, Study, Unsaved, load_frame
from musvmstat.utility import as_utility
from musvmstat.views.overview import certificate

Arguments = dict[str, Any]
Recipe = Callable[[Arguments, Schema, Splitter], tuple[Target, Learner]]

# A change to one of these means that the data must be read again.
_READING = {"data", "formula", "utility", "weights", "cluster", "time", "positive"}


class _Method(NamedTuple):
    defaults: Arguments
    recipe: Recipe


_METHODS: dict[str, _Method] = {}


def register(function: Callable[..., Fit], recipe: Recipe) -> None:
    parameters = inspect.signature(function).parameters.values()
    _METHODS[function.__name__] = _Method({p.name: p.default for p in parameters}, recipe)


def fit(function: str, arguments: Arguments) -> Fit:
    """Fit the registered `function`; `arguments` holds every one of its parameters."""
    arguments = dict(arguments)
    return _read_and_fit(function, arguments.pop("data"), arguments, Scope.of_caller())


def update(study: Study, source: Source | None, changes: Arguments) -> Fit:
    function, defaults = study.call.function, _METHODS[study.call.function].defaults
    for name in changes.keys() - defaults.keys():
        hint = "".join(
            f" Did you mean {near}?" for near in difflib.get_close_matches(name, defaults, 1)
        )
        raise InputError(f"{function} has no argument {name}.{hint}")
    before = source.arguments if source else dict(_restored(study))
    arguments = defaults | before | changes
    data = arguments.pop("data")
    if "formula" in changes:
        arguments["formula"] = update_formula(study.schema.formula, changes["formula"])
    if not changes.keys() & _READING and _by(arguments) == study.schema.by:
        source = source and Source(source.data, arguments)
        folds = None if changes.keys() & {"cv", "horizon"} else study.spec
        return _fit(function, arguments, study.schema, study.rows, source, folds)
    if "data" not in changes:
        if source is None:
            raise InputError(
                "A fit that was saved or pickled keeps only the rows and columns that it used, so "
                "this change needs the data again: pass data= to update."
            )
        data = source.data
    return _read_and_fit(function, data, arguments, Scope.of_caller().over(study.schema))


def _read_and_fit(function: str, data: Any, arguments: Arguments, scope: Scope) -> Fit:
    _require_given(arguments, list(arguments))
    if "utility" in arguments and arguments["utility"] is not None:
        arguments["utility"] = as_utility(arguments["utility"])
    frame = load_frame(data).copy(deep=False)
    schema, rows = declare(
        arguments["formula"],
        frame,
        utility=as_utility(arguments["utility"]) if "utility" in arguments else None,
        weights=arguments["weights"],
        cluster=arguments["cluster"],
        time=arguments["time"],
        by=_by(arguments),
        positive=arguments.get("positive"),
        scope=scope,
    )
    return _fit(function, arguments, schema, rows, Source(frame, arguments), None)


def _fit(
    function: str,
    arguments: Arguments,
    schema: Schema,
    rows: Rows,
    source: Source | None,
    same_folds: Spec | None,
) -> Fit:
    seed = check.whole_number("seed", arguments["seed"], 0)
    horizon = check.whole_number("horizon", arguments["horizon"], 1)
    if horizon > 1 and rows.periods is None:
        raise InputError("horizon counts periods, so it needs time=, the column that orders rows.")
    schema.check_horizon(horizon)
    progress = arguments["progress"]
    execution = Execution(
        check.n_jobs(arguments["n_jobs"]),
        None if progress is None else check.flag("progress", progress),
    )
    cv, splitter, folds, names = arguments["cv"], Splitter(horizon=horizon), None, ()
    if isinstance(cv, numbers.Real):
        splitter = Splitter(check.whole_number("cv", cv, 2), horizon)
    elif same_folds is not None:
        folds, names = same_folds.folds, same_folds.fold_names
    else:
        _require_given(arguments, ["cv"])
        folds, names = own_folds(cv, rows, horizon)
    target, learner = _METHODS[function].recipe(arguments, schema, splitter)
    spec = Spec(schema, target, learner, seed, horizon, folds, names)
    model = train(spec, rows, execution)
    study = Study(spec, model, rows, _record(function, arguments, schema))
    _warn_if_inexact(study)
    return Fit(study, update, source)


def _by(arguments: Arguments) -> str | None:
    return getattr(arguments.get("regions"), "by", None)


def _require_given(arguments: Arguments, names: list[str]) -> None:
    for name in names:
        if isinstance(arguments[name], Unsaved):
            raise InputError(
                f"{name} was {arguments[name].description}, which a saved or pickled fit does not "
                f"keep: pass {name}= to update again."
            )


def _warn_if_inexact(study: Study) -> None:
    found = certificate(study)
    if found.finish == SEPARATED:
        warn(
            "The covariates separate the two outcomes, so the likelihood has no maximum: the "
            "decisions are usable, but the coefficients and probabilities are not."
        )
    elif isinstance(study.spec.estimator, Machine) and not found.converged:
        advice = "a larger mu" if study.spec.estimator.standardize else "standardize=True"
        warn(
            f"The fit is not certified: its relative duality gap is {found.gap:.1e}, above 1e-08. "
            f"Try {advice}, or rescale the covariates."
        )
    elif isinstance(study.spec.estimator, MaxUtility) and not found.converged:
        warn(
            f"The rule is not proven optimal: up to {found.gap:.1%} of its loss may be avoidable. "
            "Try a longer time_limit with exact=True, fewer rows or terms, or centred covariates."
        )


def _record(function: str, arguments: Arguments, schema: Schema) -> Call:
    kept = {name: _keepable(name, value) for name, value in arguments.items()}
    if kept.get("utility") is not None:
        kept["utility"] = schema.utility
    defaults = _METHODS[function].defaults
    explicit = tuple(name for name in defaults if name in kept and kept[name] != defaults[name])
    return Call(function, kept, explicit, dict(_versions()))


def _keepable(name: str, value: Any) -> Any:
    """The argument in a form that can be saved, and printed as part of the call."""
    if isinstance(value, np.generic) or getattr(value, "shape", None) == ():
        value = value.item()
    if value is None or isinstance(value, str | bool | int | float | Unsaved):
        return value
    if is_dataclass(value) and type(value).__module__.startswith("musvmstat."):
        return value
    if name == "kernel":
        return as_user_function("kernel", value)
    if name in ("mu", "tau", "rho", "degree") and hasattr(value, "__len__"):
        return tuple(np.asarray(list(value)).tolist())
    kind = f"{len(value):,} values" if hasattr(value, "__len__") else f"a {type(value).__name__}"
    return Unsaved(kind)


def as_user_function(role: str, function: Callable[..., Any]) -> UserFunction:
    """A function under its own name, or under its role's if it has none."""
    name = getattr(function, "__name__", "")
    return UserFunction(name if name.isidentifier() else role, function)


def _restored(study: Study) -> Iterator[tuple[str, Any]]:
    for name, value in study.call.arguments.items():
        yield name, value.function if isinstance(value, UserFunction) else value


@cache
def _versions() -> Mapping[str, str]:
    packages = ("musvmstat", "numpy", "scipy", "pandas", "patsy")
    loaded = {name: sys.modules[name].__version__ for name in packages if name in sys.modules}
    return {**loaded, "Python": platform.python_version()}
