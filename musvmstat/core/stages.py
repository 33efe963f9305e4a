"""Progress within one long fit, which is a few stages in a row and no map over tasks."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from musvmstat.core.parallel import Execution, progress_delay

_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| [{elapsed}]"


class _Bar:
    """Opened by the first stage, so that a fit without stages shows nothing."""

    def __init__(self, delay: float) -> None:
        self.delay = delay
        self.shown: Any = None

    def show(self, name: str, done: float) -> None:
        if self.shown is None:
            from tqdm import tqdm

            self.shown = tqdm(
                desc=name, total=1, leave=False, delay=self.delay, miniters=0, bar_format=_FORMAT
            )
        self.shown.set_description_str(name, refresh=False)
        self.shown.update(done - self.shown.n)


_bar: ContextVar[_Bar | None] = ContextVar("bar", default=None)


@contextmanager
def showing_stages(execution: Execution) -> Iterator[None]:
    """Show the stages that begin within, if `execution` asks for progress."""
    delay = progress_delay(execution.progress)
    bar = None if delay is None else _Bar(delay)
    token = _bar.set(bar)
    try:
        yield
    finally:
        _bar.reset(token)
        if bar and bar.shown is not None:
            bar.shown.close()


def begin_stage(name: str, done: float) -> None:
    """Say what starts, and about what share of the fit is `done`."""
    if bar := _bar.get():
        bar.show(name, done)
