"""`lag(x, 1:4)` as the four terms that it stands for."""

import pandas as pd

from musvmstat.core.errors import InputError
from musvmstat.core.limits import MAX_FEATURES
from musvmstat.expressions.binding import SHIFTS, bind
from musvmstat.expressions.evaluate import Evaluator
from musvmstat.expressions.scope import Scope
from musvmstat.expressions.syntax import Node, parse


def expand_lags(term: Node, scope: Scope) -> list[Node]:
    """A term for each number in a shift's list of periods. A lag of 0 is the series itself."""
    found = next(filter(None, (_listed(node, scope) for node in term.walk())), None)
    if found is None:
        return [term]
    shift, counts = found
    series, written = shift.args[0], shift.args[1].text
    before, _, after = shift.text.rpartition(written)
    terms: list[Node] = []
    for count in counts:
        text = f"{before}{count:g}{after}"
        if count == 0 and shift.value == "lag":
            is_arithmetic = series.kind in ("chain", "operator")
            text = f"I({series.text})" if is_arithmetic else series.text
        text = term.text.replace(shift.text, text)
        tree = parse(text)
        terms += expand_lags(Node(tree.kind, tree.value, tree.args, tree.keywords, text), scope)
        if len(terms) > MAX_FEATURES:
            raise InputError(f"{term.text} stands for more than {MAX_FEATURES:,} terms, the limit.")
    return terms


def _listed(node: Node, scope: Scope) -> tuple[Node, list[float]] | None:
    if node.kind != "call" or node.value not in SHIFTS or len(node.args) < 2:
        return None
    try:
        counts = list(Evaluator(pd.DataFrame()).value(bind(node.args[1].text, (), scope).tree))
    except (InputError, TypeError):  # one number, or a mistake that the binder will explain
        return None
    if not counts or any(isinstance(count, str | tuple) for count in counts):
        return None
    return node, counts
