"""Running replications so that a killed run loses only those that were in progress.

A checkpoint has a line of JSON for the settings, and then one for each finished replication. A
line counts once its newline is written, so a torn last line is simply run again.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from musvmstat.core.errors import InputError
from musvmstat.core.files import PathLike, write_atomically
from musvmstat.core.parallel import Execution, parallel_map

Outcome = dict[str, Any]  # what one replication found, as JSON can hold it

_FORMAT = "musvmstat checkpoint 1"


def run_replications(
    replication: Callable[[int], Outcome],
    reps: int,
    *,
    settings: dict[str, Any],
    checkpoint: PathLike | None,
    execution: Execution,
    label: str,
) -> list[Outcome]:
    """The outcomes of replications 0 to reps - 1, running only those that the file lacks."""
    path = None if checkpoint is None else Path(checkpoint).expanduser()
    done = {} if path is None else _resume(path, settings)
    missing = [rep for rep in range(reps) if rep not in done]
    if missing:
        outcomes = parallel_map(
            replication,
            missing,
            count=len(missing),
            execution=execution,
            workers="processes",
            label=label,
        )
        for rep, outcome in zip(missing, outcomes, strict=True):
            done[rep] = outcome
            if path is not None:
                _append(path, {"rep": rep, "outcome": outcome})
    return [done[rep] for rep in range(reps)]


def _resume(path: Path, settings: dict[str, Any]) -> dict[int, Outcome]:
    header = _line({"format": _FORMAT, "settings": settings})
    try:
        content = path.read_bytes() if path.exists() else b""
    except OSError as error:
        raise InputError(f"Cannot read the checkpoint {path}: {error.strerror}.") from error
    if not content:
        write_atomically(path, header)
        return {}
    *lines, torn = content.split(b"\n")
    try:
        first, *records = map(json.loads, lines)
        stored = dict(first["settings"]) if first["format"] == _FORMAT else None
        done = {record["rep"]: record["outcome"] for record in records}
    except (ValueError, KeyError, TypeError):
        stored = None
    if stored is None:
        raise InputError(f"{path} is not a checkpoint, or is damaged. Name another file.")
    wanted = json.loads(header)["settings"]
    if changes := [name for name in wanted if stored.get(name) != wanted[name]]:
        name = changes[0]
        raise InputError(
            f"The checkpoint {path} was made with other settings: {name} was "
            f"{stored.get(name)!r} and is now {wanted[name]!r}. Delete it, or name another file."
        )
    if torn:
        write_atomically(path, content[: -len(torn)])
    return done


def _append(path: Path, record: dict[str, Any]) -> None:
    try:
        with path.open("ab") as file:
            file.write(_line(record))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise InputError(f"Cannot write the checkpoint {path}: {error.strerror}.") from error


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record).encode() + b"\n"
