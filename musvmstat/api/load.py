"""Reading a saved fit."""

from collections.abc import Callable, Mapping
from typing import Any

from musvmstat.core.files import PathLike
from musvmstat.results.fit import Fit
from musvmstat.results.old_results import support_pickles

support_pickles()


def load_fit(path: PathLike, functions: Mapping[str, Callable[..., Any]] | None = None) -> Fit:
    """Read a fit that `Fit.save` wrote.

    Parameters
    ----------
    path : str or path
        The file, from this release or any earlier one.
    functions : dict, optional
        Your own functions by name. A file holds only the names of those that its fit uses.

    Returns
    -------
    Fit
        The fit as it was saved.

    Examples
    --------
    >>> load_fit(fit.save("credit.musvm")).predict(loans).equals(fit.predict(loans))
    True
    """
    from musvmstat.storage.archive import load

    return Fit(load(path, functions))
