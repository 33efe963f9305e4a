"""The arguments that the support vector machines share."""

from typing import Any

from musvmstat.api.fitting import Arguments, as_user_function
from musvmstat.core import validation as check
from musvmstat.core.errors import InputError
from musvmstat.core.targets import Decision, Target
from musvmstat.estimators.anchored import Anchored
from musvmstat.estimators.likelihood import Likelihood
from musvmstat.estimators.machine import Machine
from musvmstat.inputs.schema import Schema
from musvmstat.learners.localized import Localized
from musvmstat.learners.protocol import Learner
from musvmstat.learners.regions import as_regions
from musvmstat.learners.selection import Select
from musvmstat.learners.splits import Splitter
from musvmstat.learners.tuned import Tuned
from musvmstat.solvers.problem import Intercept

_DEFAULT_DEGREE = 3


def machine(arguments: Arguments, schema: Schema, loss: Target) -> Machine:
    """An argument that a function does not have takes the value that switches it off."""
    kernel, mu, tau, degree = (arguments[name] for name in ("kernel", "mu", "tau", "degree"))
    name = "own" if callable(kernel) else check.one_of("kernel", kernel, ("linear", "poly", "rbf"))
    if tau is not None and name != "rbf":
        raise InputError('tau is the parameter of kernel="rbf"; with other kernels leave it None.')
    degrees = (
        (_DEFAULT_DEGREE if name == "poly" else 1,) if degree is None else check.degrees(degree)
    )
    if degrees != (1,) and name != "poly":
        raise InputError('degree is the order of kernel="poly"; with other kernels leave it None.')
    family: Any = {"linear": "series", "poly": "series", "rbf": "rbf"}.get(name)
    if isinstance(mu, str):
        mu = check.one_of("mu, unless it is numbers,", mu, ("paper", "rate"))
    elif mu is not None:
        mu = check.positives("mu", mu)
    return Machine(
        loss=loss,
        kernel=family or as_user_function("kernel", kernel),
        mu=mu,
        tau=None if tau is None else check.positives("tau", tau),
        degree=degrees,
        rho=check.shares("rho", arguments.get("rho", 0.5)),
        include_cutoff=check.flag("include_cutoff", arguments.get("include_cutoff", False)),
        standardize=check.flag("standardize", arguments["standardize"]),
        intercept=_intercept(arguments, schema),
        solver=check.one_of("solver", arguments["solver"], ("auto", "quadprog")),
    )


def learner(
    arguments: Arguments, schema: Schema, inner: Machine, target: Target, splitter: Splitter
) -> Learner:
    """`inner` tuned on all rows or in each region, and anchored if that is asked for."""
    anchored = check.one_of("anchor", arguments.get("anchor"), (None, "logit"))
    anchor = Likelihood(schema.has_intercept) if anchored else None
    rule = selection(arguments["select"], deviance=isinstance(target, Decision))
    if arguments["select"] is None and _deviance_is_better(arguments, inner, target):
        rule = "deviance"
    if arguments["regions"] is None:
        return Tuned(Anchored(inner, anchor) if anchor else inner, target, splitter, rule)
    if len(inner.rho) > 1:
        raise InputError(
            f"Regions must share one rho for their scores to blend; got {list(inner.rho)}."
        )
    regional = Anchored(inner, None) if anchor else inner
    tuned = Tuned(regional, target, splitter, rule, nested=True)
    return Localized(tuned, anchor, as_regions(arguments["regions"]))


def selection(select: Any, *, deviance: bool = False) -> Select:
    options: tuple[Select | None, ...] = (None, "best", "1se", "deviance")
    return check.one_of("select", select, options if deviance else options[:-1]) or "best"


def _deviance_is_better(arguments: Arguments, inner: Machine, target: Target) -> bool:
    """It gained for nonlinear rules (docs/tuning.md). rho is a threshold, for utility to judge."""
    nonlinear = inner.kernel != "series" or inner.degree != (1,)
    whole = arguments["regions"] is None or as_regions(arguments["regions"]).n == 1
    return isinstance(target, Decision) and nonlinear and whole and len(inner.rho) == 1


def _intercept(arguments: Arguments, schema: Schema) -> Intercept:
    options: tuple[Intercept | None, ...] = (None, "free", "penalized")
    asked = check.one_of("intercept", arguments["intercept"], options)
    if schema.has_intercept:
        return asked or ("free" if arguments.get("regions") is None else "penalized")
    if asked:
        raise InputError(f'The formula removes the intercept, so it cannot be "{asked}".')
    return "none"
