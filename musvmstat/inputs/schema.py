"""What a fit reads from a frame, settled once: columns, their types, levels and outcome coding."""

import numbers
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core import validation
from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError, warn
from musvmstat.expressions.binding import Expression, bind
from musvmstat.expressions.columns import ColumnType
from musvmstat.expressions.evaluate import Evaluator
from musvmstat.expressions.payoffs import Payoffs
from musvmstat.expressions.scope import Captured, Scope, merge
from musvmstat.expressions.syntax import quote
from musvmstat.expressions.table import Table
from musvmstat.inputs import cautions, foresight, novelty
from musvmstat.inputs.clock import Clock
from musvmstat.inputs.formula import parse_formula
from musvmstat.inputs.frames import as_frame, cluster_pair, with_index_columns, with_named_columns
from musvmstat.inputs.hindsight import warn_of_hindsight
from musvmstat.inputs.levels import region_codes, region_levels
from musvmstat.inputs.outcome import code_outcome, learn_levels
from musvmstat.inputs.rows import Rows
from musvmstat.inputs.selection import (
    Request,
    Selection,
    checked_weights,
    is_panel,
    learn_clock,
    select,
)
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
    clock: Clock | None = None
    ranges: tuple[novelty.Range, ...] = ()
    # What settles which rows have a value, as mean(z) does in fillna(z, mean(z)).
    lenient_state: dict[str, Any] | None = None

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
    def payoffs(self) -> Payoffs:
        """The utility's arguments. A quantile fit has none."""
        return payoffs_of(self.utility) if self.utility else Payoffs("payoffs")

    @property
    def covariates(self) -> tuple[str, ...]:
        """The columns of `Rows.frame` that the right side uses; a lag is such a column."""
        return _unique(name for v in self.variables for name in v.expression.reads)

    @property
    def predictors(self) -> tuple[str, ...]:
        """The columns that a decision needs: covariates, the payoffs' columns and `by`."""
        return _unique([*self.covariates, *self.payoffs.reads, self.by])

    @property
    def captured(self) -> Captured:
        parts = [self.response, *(v.expression for v in self.variables), self.weighting]
        return merge(part.captured for part in parts if part)

    @property
    def inputs(self) -> list[Expression]:
        """The expressions that a decision is made from."""
        return [*(variable.expression for variable in self.variables), *self.payoffs.parts]

    @property
    def shared_statistics(self) -> tuple[str, ...]:
        """The statistics in the outcome and the payoffs, which no split learns again."""
        parts = [self.response, *self.payoffs.parts]
        written = {node.text for part in parts for node in part.tree.walk()}
        return tuple(text for text in self.state if text in written)

    def raw_columns(self, names: Iterable[str]) -> tuple[str, ...]:
        """The user's columns behind those of a prepared frame: `x` for `lag(x, 1)`."""
        shifts = {shift.value: shift for part in self.inputs for shift in part.shifts}
        found = []
        for name in names:
            nodes = shifts[name].walk() if name in shifts else ()
            found += [node.value for node in nodes if node.kind == "column"] or [name]
        return _unique(found)

    def check_horizon(self, horizon: int) -> None:
        foresight.check_horizon(self.response, self.inputs, horizon)

    def check_safe(self) -> None:
        """Refuse anything outside the whitelist of syntax and functions."""
        for variable in self.variables:
            variable.check_safe()
        for expression in filter(None, [self.response, self.weighting, *self.inputs]):
            expression.check(FORMULA_FUNCTIONS)

    def read(self, data: Any, *, outcome: bool, weights: Any = None) -> Rows:
        """New data, read as the training data was. Its lags come from its own rows."""
        data = with_index_columns(as_frame(data), self.structure)
        request = self.request(self._weights_for(data, weights) if outcome else None, outcome)
        first, second, time = (
            _if_present(name, data)
            for name in (request.cluster, request.second_cluster, request.time)
        )
        if first is None:
            first, second = second, None
        request = replace(request, cluster=first, second_cluster=second, time=time)
        rows = self.rows_of(select(Table(data, self.types), request), outcome=outcome)
        novelty.warn_of(self.unseen_values(rows))
        return rows

    def from_prepared(self, frame: pd.DataFrame) -> Rows:
        """Rows without outcomes, from a frame that has `predictors`, such as a plot's grid."""
        request = replace(self.request(None, outcome=False), shifts=())
        return self._rows(select(Table(frame, self.types), request), dict(self.state), False)

    def rows_of(self, selection: Selection, *, outcome: bool) -> Rows:
        rows = self._rows(selection, dict(self.state), outcome)
        if rows.payoffs is not None:
            check_signs(rows.payoffs, rows.frame.index, rows.weights > 0)
        return rows

    def reweighted(self, rows: Rows, learn_from: Rows) -> Rows:
        """The rows, with any statistic in `weights=` learnt from `learn_from` alone."""
        tree = self.weighting and self.weighting.tree
        if not (tree and len(learn_from) and any(node.text in self.state for node in tree.walk())):
            return rows
        learner = Evaluator(learn_from.frame)
        learner.value(tree)
        weights = np.array(replace(learner, frame=rows.frame).numbers(tree))
        return replace(rows, weights=checked_weights(weights, rows.frame.index))

    def with_training_facts(self, rows: Rows) -> "Schema":
        """The ranges and the clock, from the training rows, for a schema that has neither."""
        clock = self.clock
        if clock is None and self.time in rows.frame.columns:
            clock = learn_clock(rows.frame, str(self.time), self.lag_unit)
        factors = {name for v in self.variables if v.is_plain_factor for name in v.expression.reads}
        numbers = [name for name in self.predictors if name not in {*factors, self.by}]
        return replace(self, clock=clock, ranges=novelty.learn_ranges(rows.frame, numbers))

    def unseen_values(self, rows: Rows) -> Iterator[novelty.Novelty]:
        """Labels that the fit never saw, where they are no error."""
        yield from novelty.unseen_texts(self.compared_texts, rows.frame)
        if rows.cells is not None:
            yield from novelty.unseen_regions(
                rows.frame[self.by], rows.cells == len(self.by_levels)
            )

    @cached_property
    def compared_texts(self) -> tuple[novelty.ComparedText, ...]:
        factors = {name for v in self.variables if v.is_plain_factor for name in v.expression.reads}
        levels = {name: kind.levels for name, kind in self.types.items() if name not in factors}
        expressions = filter(None, [*self.inputs, self.response, self.weighting])
        return novelty.compared_texts(expressions, self.payoffs.function_reads, levels)

    def request(self, weights: Any, outcome: bool) -> Request:
        """What to read from a frame, to decide on its rows or, with `outcome`, to score them."""
        outcomes = [self.response] if outcome else []
        strict, needed = [*outcomes, *self.payoffs.parts], [*self.payoffs.function_reads]
        if self.missing == "drop":
            strict += [variable.expression for variable in self.variables]
            needed += filter(None, [self.by])
        return Request(
            _unique([*(self.response.reads if outcome else ()), *self.predictors]),
            _unique([*(name for expression in strict for name in expression.needs), *needed]),
            tuple(expression for expression in strict if expression.is_lenient),
            dict(self.lenient_state or {}),
            tuple(shift for expression in self.inputs + outcomes for shift in expression.shifts),
            weights,
            cluster=self.cluster if outcome else None,
            second_cluster=self.second_cluster if outcome else None,
            time=self.time if outcome else None,
            order=self.time,
            unit=self.lag_unit,
            clock=self.clock,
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
        self, selection: Selection, state: dict[str, Any], outcome: bool, audit: bool = False
    ) -> Rows:
        frame, n = selection.frame, len(selection.frame)
        evaluator = Evaluator(frame, state, audit=audit, functions=FORMULA_FUNCTIONS)
        payoffs = np.empty((0, 4)) if self.utility else None
        if self.utility and n:
            payoffs = self.payoffs.evaluate(evaluator)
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
    foresight.check_inputs(schema.response, schema.inputs, {*schema.covariates, by or ""})
    foresight.check_payoffs(schema.response, schema.payoffs.reads, schema.covariates)
    if time is not None:
        if unit is None and schema.request(None, True).shifts and is_panel(data, time, cluster):
            schema = replace(schema, is_panel=True)
        schema = replace(schema, clock=learn_clock(data, time, schema.lag_unit))
    table = Table(data)
    request = schema.request(weights, outcome=True)
    request = replace(request, cluster=cluster, second_cluster=second, training=True)
    selection = select(table, request)
    if schema.missing == "drop":
        cautions.warn_of_lost_rows(schema.inputs, table, selection.complete)
    schema = replace(schema, lenient_state=request.state or None)
    schema, rows = _learn(schema, table, selection, positive)
    _audit(schema, rows)
    return schema, replace(rows, dropped=_dropped(schema, table, request, rows.complete))


def _audit(schema: Schema, rows: Rows) -> None:
    """Warn of what can be fitted, but is probably not what the user meant."""
    as_typed = [part for part in schema.inputs if not novelty.tidies(part.tree)]
    names = [*(name for part in as_typed for name in part.reads), *schema.payoffs.function_reads]
    cautions.warn_of_spellings(rows.frame, _unique([*names, schema.by]))
    # An earlier value was known when deciding, however much it tells.
    earlier = {s.value for part in schema.inputs for s in part.shifts if foresight.reach(s) < 0}
    payoffs, covariates = (
        [name for name in names if name not in earlier]
        for names in (schema.payoffs.reads, schema.covariates)
    )
    warn_of_hindsight(rows, schema.outcome, payoffs, covariates)


def _dropped(
    schema: Schema, table: Table, request: Request, used: Array
) -> tuple[int, float] | None:
    """The number and mean outcome of the rows that only missing="model" would keep."""
    if used.all() or schema.missing == "model":
        return None
    keeping = replace(schema, missing="model").request(None, outcome=True)
    # Too little history is no missing value.
    lags = tuple(name for name in request.needed if name not in table.data.columns)
    request = replace(
        request, needed=keeping.needed + lags, lenient=keeping.lenient, excluded=used, shifts=()
    )
    try:
        frame = select(table, request).frame
        evaluator = Evaluator(frame, dict(schema.state), functions=FORMULA_FUNCTIONS)
        return len(frame), float(code_outcome(schema.response, evaluator, schema.levels).mean())
    except InputError:  # there are none, or they could not be used anyway
        return None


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
            schema.payoffs.evaluate(weighted)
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
        by_levels=() if schema.by is None else region_levels(frame[schema.by]),
        types={name: kind for name, kind in table.types.items() if name not in labels},
        state=evaluator.state,
    )
    rows = schema._rows(selection, schema.state, outcome=True, audit=True)
    if rows.payoffs is not None:
        check_signs(rows.payoffs, frame.index, counted)
        check_learnable(rows.payoffs, frame.index, counted)
    return schema.with_training_facts(rows), rows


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

    formula = parse_formula(text, dot, scope)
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
