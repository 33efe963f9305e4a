"""Running a command, and turning whatever goes wrong into one line and an exit status."""

import io
import os
import re
import sys
import warnings
from collections.abc import Sequence

from musvmstat.cli.parser import UsageError, parse
from musvmstat.core.errors import MusvmError, MusvmWarning

FAILED, MISUSED = 1, 2
INTERRUPTED, PIPE_CLOSED = 130, 141  # 128 plus the signal, as a shell reports them

_KEYWORD = re.compile(r"""(?<![\w'"(=-])(\w+)=("[^"]*"|'[^']*'|True|False|\d+(?:\.\d+)?)?""")
_SPECIAL = {"dayfirst=True": "--dayfirst", "dayfirst=False": "--no-dayfirst", "n_jobs=": "--jobs"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or else the process's, and return its exit status.

    >>> main(["predict", "absent.musvm", "loans.csv"])
    1
    """
    options: set[str] = set()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    def say(kind: str, message: object) -> None:
        print(f"musvmstat: {kind}: {_in_command_terms(str(message), options)}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("default", MusvmWarning)
        warnings.showwarning = lambda message, *_, **__: say("warning", message)
        try:
            given = parse(sys.argv[1:] if arguments is None else arguments)
            options.update(vars(given))
            given.run(given)
            sys.stdout.flush()
        except KeyboardInterrupt:
            return INTERRUPTED
        except BrokenPipeError:
            # Otherwise Python complains when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return PIPE_CLOSED
        except (MusvmError, OSError) as error:
            say("error", error)
            return MISUSED if isinstance(error, UsageError) else FAILED
        except Exception as error:
            if sys.flags.dev_mode:
                raise
            say("error", f"unexpected {error!r}. Set PYTHONDEVMODE=1 to see the traceback.")
            return FAILED
    return 0


def _in_command_terms(message: str, options: set[str]) -> str:
    """On one line, and with `sep=";"` written as `--sep ";"`."""

    def as_option(match: re.Match[str]) -> str:
        keyword, value = match.groups()
        if keyword not in options:
            return match[0]
        flag = _SPECIAL.get(f"{keyword}=", f"--{keyword.replace('_', '-')}")
        return _SPECIAL.get(match[0], f"{flag} {value}" if value else flag)

    # A line of carets points into the line above it, and means nothing once they are joined.
    lines = (line.strip() for line in message.splitlines() if line.strip(" ^"))
    return _KEYWORD.sub(as_option, " ".join(lines)).replace("read_data cannot", "Cannot")
