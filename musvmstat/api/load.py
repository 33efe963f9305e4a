"""Reading a saved fit."""

from collections.abc import Callable, Mapping
from typing import Any

from musvmstat.api import fitting
from musvmstat.core.files import PathLike
from musvmstat.results.fit import Fit


def load_fit(path: PathLike, functions: Mapping[str, Callable[..., Any]] | None = None) -> Fit:
    """Read a fit that `Fit.save` wrote.

    A file holds only the names of your own functions, so pass them again in `functions`.

    >>> load_fit(fit.save("credit.musvm")).predict(loans).equals(fit.predict(loans))
    True
    """
    from musvmstat.storage.archive import load

    return Fit(load(path, functions), fitting.update)
