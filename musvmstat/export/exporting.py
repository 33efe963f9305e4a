"""`export`: the choice of a language, and the notes at the top of the file."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from musvmstat.core.errors import InputError, warn
from musvmstat.core.files import PathLike, write_atomically
from musvmstat.core.quantities import UnwritableError
from musvmstat.core.version import __version__
from musvmstat.export.calculation import Calculation, calculation_of
from musvmstat.export.python import as_python
from musvmstat.export.sql import as_sql
from musvmstat.export.steps import walk
from musvmstat.training.study import Study

_TYPES = {"truth": "true or false", "date": "date, as 2024-02-01"}


def export(study: Study, path: PathLike, keep: str | Sequence[str] = ()) -> Path:
    try:
        suffix = Path(path).suffix.lower()
    except TypeError:
        raise InputError(f"export needs a file's path; got {type(path).__name__}.") from None
    if suffix not in (".sql", ".py"):
        raise InputError(f"export writes a .sql or a .py file; got {str(path)!r}.")
    keep = list(dict.fromkeys([keep] if isinstance(keep, str) else map(str, keep)))
    if keep and suffix == ".py":
        raise InputError("keep= names columns for the SQL query. Leave it out for a .py file.")
    try:
        calculation = calculation_of(study)
        privacy = _privacy(calculation)
        notes = _notes(study, calculation, privacy)
        code = (
            as_python(calculation, notes) if suffix == ".py" else as_sql(calculation, notes, keep)
        )
    except UnwritableError as error:
        raise UnwritableError(*study.refuse("export", str(error)).args) from None
    written = write_atomically(path, code.encode())
    if privacy:
        warn(privacy)
    return written


def _privacy(calculation: Calculation) -> str:
    sums = (node for node in walk([calculation.score]) if node.op == "gaussian sum")
    if count := sum(len(node.value[1]) for node in sums):
        return (
            f"The exported file holds {count:,} support vectors. These are people's covariates, "
            "from the training rows: guard it as you guard the data."
        )
    return ""


def _notes(study: Study, calculation: Calculation, privacy: str) -> list[str]:
    """Lines for a comment. The user's text is shown by `repr`, so that it holds no line end."""
    target = study.target
    notes = [f"A rule fitted by {study.call.function}(), and exported by musvmstat {__version__}."]
    notes += ["", f"Formula: {study.schema.formula!r}"]
    if target.actions and len(target.actions) == 2:
        names = zip(target.actions, study.action_names, strict=True)
        notes.append("Actions: " + ", ".join(f"{code} is {name!r}" for code, name in names))
    notes.append("Inputs:")
    notes += [f"  {name!r}: {_TYPES.get(kind, kind)}" for name, kind in calculation.inputs.items()]
    if any(part.shifts for part in study.schema.inputs):
        notes.append("An input such as 'lag(x, 1)' is not computed here: each row must bring it.")
    if study.schema.missing == "model":
        notes.append("A missing covariate is filled in; a missing input of a payoff is not.")
    return notes + (["", *textwrap.wrap(privacy, 96)] if privacy else [])
