"""What a fit reads from a frame, settled once: columns, their types, levels and outcome coding."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core import validation
from musvmstat.core.errors import InputError, warn
from musvmstat.expressions.binding import Expression, bind
from musvmstat.expressions.columns import ColumnType
from musvmstat.expressions.evaluate import Evaluator
from musvmstat.expressions.scope import Captured, Scope, merge
from musvmstat.expressions.syntax import quote
from musvmstat.expressions.table import Table
from musvmstat.inputs import foresight
from musvmstat.inputs.formula import parse_formula
from musvmstat.inputs.frames import as_frame, cluster_pair, with_index_columns, with_named_columns
from musvmstat.inputs.levels import (
    as_categorical,
    region_codes,
    used_levels,
)
from musvmstat.inputs.outcome import code_outcome, learn_levels
from musvmstat.inputs.rows import Rows
from musvmstat.inputs.selection import Request, Selection, is_panel, select
from musvmstat.inputs.signs import check_learnable, check_signs
from musvmstat.inputs.transforms import FORMULA_FUNCTIONS
from musvmstat.inputs.variables import Variable
from musvmstat.utility import Utility, bound_to, payoffs_of


@dataclass(frozen=True, eq=False)
class Schema:
    formula: str
    response: Expression
    variables: tuple[Variable, ...]
    terms: tuple[tuple[int, ...], ...]  # positions in `variables`
    has_intercept: bool
    utility: Utility | None  # None for a quantile fit
    weighting: Expression | None  # None also where the weights were an array
    cluster: str | None  # likewise
    time: str | None
    by: str | None
    is_panel: bool = False  # whether lags stay within a cluster
    levels: tuple[Any, ...] = ()  # of the outcome: those coded -1 and +1
    by_levels: tuple[Any, ...] = ()
    types: dict[str, ColumnType] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)  # as of median(x) in a payoff or outcome
    unit: str | None = None  # the column that `unit=` named
    second_cluster: str | None = None
    missing: str = "drop"  # or "model"

    @property
    def lag_unit(self) -> str | None:
        """The column within whose values lags stay."""
        return self.unit or (self.cluster if self.is_panel else None)

    @property
    def structure(self) -> tuple[str, ...]:
        """The columns that place a row: its time, unit and clusters."""
        return _unique([self.time, self.unit, self.cluster, self.second_cluster])

    @property
    def outcome(self) -> str:
        return self.response.label

    @property
    def weights(self) -> str | None:
        return self.weighting.label if self.weighting else None

    @property
    def covariates(self) -> tuple[str, ...]:
        """The columns of `Rows.frame` that the right side uses; a lag is such a column."""
        return _unique(name for v in self.variables for name in v.expression.reads)

    @property
    def predictors(self) -> tuple[str, ...]:
        """The columns that a decision needs: covariates, the payoffs' columns and `by`."""
        payoffs = payoffs_of(self.utility).reads if self.utility else ()
        return _unique([*self.covariates, *payoffs, self.by])

    @property
    def captured(self) -> Captured:
        parts = [self.response, *(v.expression for v in self.variables), self.weighting]
        return merge(part.captured for part in parts if part)

    def check_horizon(self, horizon: int) -> None:
        foresight.check_horizon(self.response, self._inputs(), horizon)

    def check_safe(self) -> None:
        """Refuse anything outside the whitelist of syntax and functions."""
        for variable in self.variables:
            variable.check_safe()
        for expression in filter(None, [self.response, self.weighting, *self._inputs()]):
            expression.check(FORMULA_FUNCTIONS)

    def read(self, data: Any, *, outcome: bool, weights: Any = None) -> Rows:
        """New data, read as the training data was. Its lags come from its own rows."""
        data = with_index_columns(as_frame(data), self.structure)
        request = self._request(self._weights_for(data, weights) if outcome else None, outcome)
        first, second, time = (
            _if_present(name, data)
            for name in (request.cluster, request.second_cluster, request.time)
        )
        if first is None:
            first, second = second, None
        request = replace(request, cluster=first, second_cluster=second, time=time)
        selection = select(Table(data, self.types), request)
        rows = self._rows(selection, dict(self.state), outcome=outcome)
        if rows.payoffs is not None:
            check_signs(rows.payoffs, rows.frame.index, rows.weights > 0)
        return rows

    def from_prepared(self, frame: pd.DataFrame) -> Rows:
        """Rows without outcomes, from a frame that has `predictors`, such as a plot's grid."""
        selection = select(Table(frame, self.types), Request(self.predictors))
        return self._rows(selection, dict(self.state), outcome=False)

    def _inputs(self) -> list[Expression]:
        payoffs = payoffs_of(self.utility).parts if self.utility else ()
        return [*(variable.expression for variable in self.variables), *payoffs]

    def _request(self, weights: Any, outcome: bool) -> Request:
        expressions = self._inputs() + [self.response] * outcome
        return Request(
            _unique([*(self.response.reads if outcome else ()), *self.predictors]),
            tuple(shift for expression in expressions for shift in expression.shifts),
            weights,
            cluster=self.cluster if outcome else None,
            second_cluster=self.second_cluster if outcome else None,
            time=self.time if outcome else None,
            order=self.time,
            unit=self.lag_unit,
        )

    def _weights_for(self, data: pd.DataFrame, given: Any) -> Any:
        if given is not None:
            return _bind_weights(given, data, Scope.of_caller())
        for name in self.weighting.captured.columns if self.weighting else ():
            if name not in data.columns and name not in self.response.captured.columns:
                raise InputError(
                    f"The fit is weighted by {self.weights}, but the new data has no column "
                    f"'{name}'. Add it, or pass weights=1 to weight the rows equally."
                )
        return self.weighting

    def _rows(
        self, selection: Selection, state: dict[str, Any], *, outcome: bool, audit: bool = False
    ) -> Rows:
        frame, n = selection.frame, len(selection.frame)
        evaluator = Evaluator(frame, state, audit=audit, functions=FORMULA_FUNCTIONS)
        payoffs = np.empty((0, 4)) if self.utility else None
        if self.utility and n:
            payoffs = payoffs_of(self.utility).evaluate(evaluator)
        known = outcome and n > 0
        return Rows(
            frame,
            selection.index,
            selection.complete,
            selection.missing,
            code_outcome(self.response, evaluator, self.levels) if known else np.full(n, np.nan),
            selection.weights(evaluator),
            payoffs,
            selection.clusters,
            selection.periods,
            None if self.by is None else region_codes(frame[self.by], self.by_levels),
            selection.second_clusters,
        )


def declare(
    formula: str,
    data: Any,
    *,
    utility: Utility | None,
    weights: Any = None,
    cluster: Any = None,
    time: str | None = None,
    by: str | None = None,
    positive: Any = None,
    scope: Scope | None = None,
    functions: Mapping[str, Any] | None = None,
    unit: str | None = None,
    missing: str = "drop",
) -> tuple[Schema, Rows]:
    """Settle what a fit reads, check it, and read the training rows."""
    scope = (scope or Scope.of_caller()).with_functions(functions)
    cluster, second = cluster_pair(unit if cluster is None else cluster)
    name, second_name = (part if isinstance(part, str) else None for part in (cluster, second))
    data = with_named_columns(as_frame(data), time=time, unit=unit)
    data = with_named_columns(data, cluster=name, by=by)
    data = with_named_columns(data, cluster=second_name)
    weights = _bind_weights(weights, data, scope)
    weighting = weights if isinstance(weights, Expression) else None
    schema = Schema(
        *_written(formula, data, scope, weighting, (time, unit, name, second_name)),
        utility=utility and bound_to(utility, data, functions),
        weighting=weighting,
        cluster=name,
        time=time,
        by=by,
        unit=unit,
        second_cluster=second_name,
        missing=validation.one_of("missing", missing, ("drop", "model")),
    )
    foresight.check_inputs(schema.response, schema._inputs(), {*schema.covariates, by or ""})
    if schema.utility is not None:
        reads = payoffs_of(schema.utility).reads
        foresight.check_payoffs(schema.response, reads, schema.covariates)
    request = schema._request(weights, outcome=True)
    if request.shifts and time is not None and unit is None and is_panel(data, time, cluster):
        schema, request = replace(schema, is_panel=True), replace(request, unit=name)
    table = Table(data)
    selection = select(
        table, replace(request, cluster=cluster, second_cluster=second, training=True)
    )
    return _learn(schema, table, selection, positive)


def _learn(
    schema: Schema, table: Table, selection: Selection, positive: Any
) -> tuple[Schema, Rows]:
    frame = selection.frame
    evaluator = Evaluator(frame, audit=True, functions=FORMULA_FUNCTIONS)
    counted = selection.weights(evaluator) > 0
    if schema.utility is not None:
        if not counted.all():  # rows of zero weight must not move a mean or a median
            weighted = replace(evaluator, frame=frame[counted], audit=False)
            weighted.value(schema.response.tree)
            payoffs_of(schema.utility).evaluate(weighted)
        levels = learn_levels(schema.response, evaluator, counted, positive)
        schema = replace(schema, levels=levels)
    # What the right side learns is not kept: each Encoder learns it from its own rows.
    scratch = replace(evaluator, state={})
    variables = [
        Variable.learn(v.expression, scratch, counted, table.types) for v in schema.variables
    ]
    # New data has clusters and times of its own.
    labels = set(schema.structure) - {*schema.predictors, *schema.response.reads}
    schema = replace(
        schema,
        variables=tuple(variables),
        by_levels=() if schema.by is None else tuple(used_levels(as_categorical(frame[schema.by]))),
        types={name: kind for name, kind in table.types.items() if name not in labels},
        state=evaluator.state,
    )
    rows = schema._rows(selection, schema.state, outcome=True, audit=True)
    if rows.payoffs is not None:
        check_signs(rows.payoffs, frame.index, counted)
        check_learnable(rows.payoffs, frame.index, counted)
    return schema, rows


def _written(
    text: str,
    data: pd.DataFrame,
    scope: Scope,
    weighting: Expression | None,
    structure: tuple[str | None, ...],
) -> tuple[str, Expression, tuple[Variable, ...], tuple[tuple[int, ...], ...], bool]:
    """The formula's fields of a Schema, as far as the columns' names decide them."""
    columns = dict.fromkeys(data.columns)

    def bound(expression: str) -> Expression:
        return bind(expression, columns, scope, FORMULA_FUNCTIONS)

    def dot(outcome: str) -> list[str]:
        taken = merge(part.captured for part in (bound(outcome), weighting) if part).columns
        return [name for name in columns if name not in (*taken, *structure)]

    formula = parse_formula(text, dot)
    for removed in formula.removed:  # a misspelt `- id` would leave the column in
        bound(removed)
    return (
        text.strip(),
        bound(formula.outcome),
        tuple(Variable(bound(variable)) for variable in formula.variables),
        formula.terms,
        formula.has_intercept,
    )


def _bind_weights(weights: Any, data: pd.DataFrame, scope: Scope) -> Any:
    """An Expression, unless the weights are an array or absent."""
    if isinstance(weights, numbers.Real):
        weights = repr(float(weights))
    if not isinstance(weights, str):
        return weights
    return bind(quote(weights) if weights in data.columns else weights, data.columns, scope)


def _if_present(name: str | None, data: pd.DataFrame) -> str | None:
    if name is None or name in data.columns:
        return name
    warn(f"The new data has no column '{name}', so its rows count as independent.")
    return None


def _unique(names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(name for name in dict.fromkeys(names) if name is not None)
