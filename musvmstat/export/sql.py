"""A calculation as one SQL query."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from musvmstat.core.quantities import Quantity, UnwritableError
from musvmstat.export.calculation import Calculation
from musvmstat.export.steps import (
    ATOM,
    COMPARISON,
    PRODUCT,
    SUM,
    Language,
    Snippet,
    bracketed,
    plan,
)

_MOST_COLUMNS = 2_000  # SQLite's limit
# SQLite copies a step's code into each use of it, unless the step is MATERIALIZED.
_LARGEST_COPIED = 20_000
_FLOAT, _TEXT = "CAST({} AS DOUBLE PRECISION)", "CAST({} AS VARCHAR)"
# A database may stop the whole query at an argument outside a function's domain.
_DOMAINS = {
    "ln": "{0} > 0",
    "sqrt": "{0} >= 0",
    **dict.fromkeys(["sin", "cos", "tan"], "ABS({0}) < 1e300"),
    **dict.fromkeys(["asin", "acos"], "ABS({0}) <= 1"),
}


class _Sql(Language):
    words = {"and": "AND", "or": "OR", "==": "="}  # noqa: RUF012
    templates = {  # noqa: RUF012
        **{op: f"{op.upper()}({{0}})" for op in ("abs", "exp", "floor", "atan", "lower", "upper")},
        **{op: f"{op.upper()}(CASE WHEN {test} THEN {{0}} END)" for op, test in _DOMAINS.items()},
        "power": "POWER({0}, {1})",
        "atan2": "ATAN2({0}, {1})",
        "fmod": "MOD({0}, NULLIF({1}, 0))",
        "strip": "TRIM({0})",
        "length": _FLOAT.format("LENGTH({0})"),
        "joined": "({0} || {1} || {2})",
        "before": "({0} < {1})",
        "contains": "(INSTR({0}, {1}) > 0)",
        "startswith": "(INSTR({0}, {1}) = 1)",
        "endswith": "(SUBSTR({0}, -LENGTH({1}), LENGTH({1})) = {1})",
        "date": "CASE WHEN {0} LIKE '____-__-__%' THEN {0} END",
    }

    def literal(self, value: Any) -> str:
        if isinstance(value, str):
            return _quoted(value, "'")
        if math.isnan(value):
            return "NULL"
        # Without an exponent a number is an integer or a decimal, whose arithmetic differs.
        text = repr(float(value)).replace("inf", "9e999").removesuffix(".0")
        return text if "e" in text else f"{text}e0"

    def repeats_argument(self, node: Quantity) -> bool:
        return node.op in ("reached", "passed", "level") or super().repeats_argument(node)

    def special(self, node: Quantity, args: Sequence[Snippet]) -> tuple[str, int]:
        if node.op == "gaussian sum":
            raise UnwritableError("a kernel rule has no SQL form. Export it as a .py file")
        if not args:
            return self._read(node.op, f"cases.{_quoted(node.value)}"), ATOM
        op, x, literal = node.op, bracketed(args[0], SUM), self.literal
        if op in ("known", "missing"):
            return f"{x} IS NOT NULL" if op == "known" else f"{x} IS NULL", COMPARISON
        if op == "/":
            divisor = args[1].text if node.args[1].is_constant else f"NULLIF({args[1].text}, 0)"
            return f"{bracketed(args[0], PRODUCT)} / {divisor}", PRODUCT
        if op == "digits":
            start, length = node.value
            return _FLOAT.format(f"NULLIF(SUBSTR({x}, {start}, {length}), '')"), ATOM
        if op == "level":
            levels = ", ".join(map(literal, node.value[1])) or "NULL"
            return f"CASE WHEN {x} IN ({levels}) THEN {x} END", ATOM
        if op == "when":
            return _case("", [(args[0].text, args[1].text)], args[2].text), ATOM
        if op in ("reached", "passed"):
            below, beyond = ("<", ">=") if op == "reached" else ("<=", ">")
            tests = [f"{x} {below} {literal(end)}" for end in node.value]
            tests.append(f"{x} {beyond} {literal(node.value[-1])}")
            return _case("", [(test, literal(i)) for i, test in enumerate(tests)]), ATOM
        if op == "label":
            names = {k: literal(v) if isinstance(v, str) else str(v) for k, v in node.value.items()}
            return _case(f" {x}", [(str(code), name) for code, name in names.items()]), ATOM
        entries = [(literal(key), literal(entry)) for key, entry in node.value.items()]
        return _case(f" {x}", entries, args[1].text), ATOM

    def _read(self, op: str, column: str) -> str:
        number, text = _FLOAT.format(column), _TEXT.format(column)
        if op == "read number":  # SQLite would cast any text to 0
            return f"CASE WHEN {number} = {column} AND ABS({number}) < 1e308 THEN {number} END"
        if op == "read truth":
            words = [("'1'", "'1.0'", "'true'"), ("'0'", "'0.0'", "'false'")]
            tests = (f"LOWER({text}) IN ({', '.join(spelt)})" for spelt in words)
            return _case("", list(zip(tests, ("1e0", "0e0"), strict=True)))
        if op == "read date":
            return self.templates["date"].format(text)
        return text if op == "read text" else f"(LOWER(COALESCE({text}, '')) IN ('', 'nan'))"


def _case(subject: str, branches: Sequence[tuple[str, str]], default: str = "NULL") -> str:
    spelt = " ".join(f"WHEN {test} THEN {value}" for test, value in branches)
    if default == "NULL":
        return f"CASE{subject} {spelt} END"
    return f"CASE{subject} {spelt} ELSE {default} END"


def _quoted(text: str, mark: str = '"') -> str:
    if "\0" in text or text != text.encode(errors="replace").decode() or (mark == '"' and not text):
        raise UnwritableError(f"SQL cannot hold the text {text!r}. Export it as a .py file")
    return mark + text.replace(mark, 2 * mark) + mark


def as_sql(calculation: Calculation, notes: Sequence[str], keep: Sequence[str]) -> str:
    """Each level of steps is a table that is made from the one before."""
    _check_names([*dict.fromkeys([*calculation.inputs, *keep])], keep)
    steps, outputs = plan([calculation.score, calculation.action], _Sql())
    level: dict[str, int] = {}
    levels, last_use = defaultdict(list), dict[str, int]()
    for step in steps:
        level[step.name] = 1 + max((level[name] for name in step.code.uses), default=0)
        levels[level[step.name]].append(step)
        last_use |= {name: max(level[step.name], last_use.get(name, 0)) for name in step.code.uses}
    last_use |= {name: len(levels) + 1 for output in outputs for name in output.uses}
    kept = {f"kept{i}": _quoted(name) for i, name in enumerate(keep, 1)}
    copied = sum(output.size for output in outputs)
    tables, source = [], "cases"
    for n in range(1, len(levels) + 1):
        carried = [f"cases.{name} AS {alias}" if n == 1 else alias for alias, name in kept.items()]
        carried += [name for name in level if level[name] < n < last_use[name]]
        if len(carried) + len(levels[n]) > _MOST_COLUMNS:
            raise UnwritableError(
                f"its SQL would need over {_MOST_COLUMNS:,} columns. Export it as a .py file"
            )
        lines = [f"    {', '.join(carried)}"] if carried else []
        for name, label, code in levels[n]:
            comment = f"    -- {label!r}\n" if label and code.uses else ""
            lines.append(f"{comment}    {code.text} AS {name}")
        how = "AS MATERIALIZED" if copied > _LARGEST_COPIED else "AS"
        tables.append(f"level{n} {how} (\n  SELECT\n" + ",\n".join(lines) + f"\n  FROM {source}\n)")
        source = f"level{n}"
    columns = [f"{alias if tables else f'cases.{name}'} AS {name}" for alias, name in kept.items()]
    columns += [f"{outputs[0].text} AS score", f'{outputs[1].text} AS "action"']
    lines = [f"-- {note}".rstrip() for note in notes]
    lines += ["WITH " + ",\n".join(tables)] if tables else []
    return "\n".join([*lines, "SELECT\n  " + ",\n  ".join(columns), f"FROM {source}\n"])


def _check_names(names: list[str], keep: Sequence[str]) -> None:
    folded: dict[str, str] = {}
    for name in names:
        if (other := folded.setdefault(name.lower(), name)) != name:
            raise UnwritableError(
                f"SQL takes {other!r} and {name!r} for one column. Rename one, or export a .py file"
            )
    if taken := [name for name in keep if name.lower() in ("score", "action")]:
        raise UnwritableError(f"keep= names {taken[0]!r}, as the query does. Rename that column")
