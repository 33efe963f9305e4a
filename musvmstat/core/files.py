"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from pathlib import Path

from musvmstat.core.errors import InputError

PathLike = str | os.PathLike[str]


def write_atomically(path: PathLike, content: bytes) -> Path:
    """Write beside `path` and then rename, so that a failure leaves any old file as it was."""
    named = Path(path).expanduser()
    target = Path(os.path.realpath(named))
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {named}: {error.strerror or error}.") from error
    return named
