"""Comparing rules out of sample."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from musvmstat.api.logit import LogitOptions
from musvmstat.core.errors import InputError
from musvmstat.expressions.scope import Scope
from musvmstat.expressions.syntax import quote
from musvmstat.results.fit import Fit, studies
from musvmstat.training.studies import new_study
from musvmstat.training.study import Study, load_frame
from musvmstat.utility import PayoffFunction, Utility, as_utility

if TYPE_CHECKING:
    from musvmstat.results.comparison_result import Comparison


def compare(
    fits: Mapping[str, Any],
    newdata: Any = None,
    baseline: str | None = None,
    *,
    level: float = 0.95,
    start: Any = None,
    step: int | None = None,
    window: int | None = None,
    repeats: int = 1,
    utility: Utility | PayoffFunction | None = None,
    weights: Any = None,
    outcome: str | None = None,
    positive: Any = None,
    cluster: Any = None,
    time: str | None = None,
    unit: str | None = None,
    horizon: int = 1,
) -> "Comparison":
    """Score named rules, and the constant actions, on the same rows that no fit has seen.

    Parameters
    ----------
    fits : dict
        The rules by name. A rule is a fit, a Series of actions or labels on the rows' index, an
        expression such as "score > 620", or a `Forecast`.
    newdata : DataFrame, dict or path, optional
        The rows to score. None relearns every fit by forward validation on the rows that all share.
    baseline : str, optional
        The rule that the others are set against. None is the first.
    level : float
        The coverage of the intervals and of the best set.
    start, step, window : optional
        The steps of forward validation, as in `Fit.validate`.
    repeats : int
        The number of orderings of the rows that forward validation averages over.
    utility : Utility or callable, optional
        The payoffs that score every rule, which may use the outcome. Each fit still decides by its
        own. None is the fits' payoffs, which must then agree.
    weights : array or str, optional
        The weights that score every rule, in place of the fits'.
    outcome : str, optional
        The outcome's column or expression. It is needed where no rule is a fit.
    positive : object, optional
        The outcome's level that is coded +1.
    cluster, time, unit, horizon : optional
        How the rows depend on each other, as in `musvm`, where no fit says so.

    Returns
    -------
    Comparison
        It prints, and has `table`, `test()` and `plot()`.

    Examples
    --------
    >>> rival = logit("repaid ~ log(amount) + duration + checking", loans, profit)
    >>> rules = {"MU-SVM": fit, "logit": rival, "short loans": "duration < 24"}
    >>> table = compare(rules, baseline="logit").table
    >>> table.index[:3].tolist(), float(table.loc["logit", "difference"])
    (['MU-SVM', 'logit', 'short loans'], 0.0)
    """
    from musvmstat.inference.caveats import announce
    from musvmstat.inference.comparison import compare_entrants
    from musvmstat.inference.contest import Entrants
    from musvmstat.results.comparison_result import Comparison

    rules = studies(fits)
    if not rules:
        raise InputError('There is no fit to compare. Give a dict, such as {"logit": fit}.')
    first = next((rule for rule in fits.values() if isinstance(rule, Fit)), None)
    data = first._source.data if first and first._source else None
    design = LogitOptions(
        formula="", positive=positive, cluster=cluster, time=time, unit=unit, horizon=horizon
    )
    stand_in = None
    if first is None:
        if newdata is None or outcome is None:
            raise InputError(
                "No rule is a fit, so compare needs the rows and their outcome: "
                'compare(rules, data, outcome="repaid", utility=profit).'
            )
        newdata = load_frame(newdata)
        stand_in = _stand_in(replace(design, utility=as_utility(utility)), outcome, newdata)
    elif horizon != 1 or any(each is not None for each in (outcome, positive, cluster, time, unit)):
        if newdata is not None:
            newdata = load_frame(newdata, first._study.schema.types)
        stand_in = _beside(first._study, design, outcome, data if newdata is None else newdata)
    entrants = Entrants(rules, utility, weights, data, stand_in)
    compared = compare_entrants(entrants, newdata, baseline, level, start, step, window, repeats)
    announce(compared.table, compared.caveats)
    return Comparison(compared)


def _beside(study: Study, design: LogitOptions, outcome: str | None, data: Any) -> Study:
    """The stand-in beside a fit, which supplies what the arguments leave unsaid."""
    schema = study.schema
    if not study.target.actions:
        raise InputError(
            "outcome, positive, cluster, time, unit and horizon are for rules that choose actions. "
            f"Give them to the fit, which predicts {study.target.aim}."
        )
    design = replace(
        design,
        utility=schema.utility,
        positive=schema.levels[1] if design.positive is None else design.positive,
        time=schema.time if design.time is None else design.time,
        unit=schema.lag_unit if design.unit is None and schema.response.shifts else design.unit,
        horizon=study.spec.horizon if design.horizon == 1 else design.horizon,
    )
    frame = study.rows.frame if data is None else data
    text = schema.response.text if outcome is None else outcome
    return _stand_in(design, text, frame, Scope.of_caller().over(schema))


def _stand_in(design: LogitOptions, outcome: Any, frame: Any, scope: Scope | None = None) -> Study:
    """A fit of no covariates, which reads and checks the outcome and the design as any fit does."""
    if not isinstance(outcome, str):
        raise InputError(
            f"outcome must be a column's name or an expression, not a {type(outcome).__name__}."
        )
    formula = f"{quote(outcome) if outcome in frame.columns else outcome} ~ 1"
    options = replace(design, formula=formula, utility=_neutral(as_utility(design.utility)))
    return new_study(options, frame, scope or Scope.of_caller())[0]


def _neutral(utility: Utility) -> Utility:
    """Payoffs for the same actions that read no column. Those that score may read the outcome."""
    if utility.actions is None:
        return as_utility(None)
    # Each action bets on a probability of its own, and loses its squared error.
    bets = dict(zip(utility.actions, np.linspace(0, 1, len(utility.actions)), strict=True))
    return Utility.from_table({name: (-(p**2), -((1 - p) ** 2)) for name, p in bets.items()})
