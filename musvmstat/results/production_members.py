"""The members of a result that hand the rule over to those who run it."""

from collections.abc import Sequence
from pathlib import Path

from musvmstat.core.files import PathLike
from musvmstat.core.validation import flag
from musvmstat.training.study import Study


class ProductionMembers:
    _study: Study

    def save(self, path: PathLike, data: bool = True) -> Path:
        """Write a file for `load_fit`. It holds no pickle and no code.

        Parameters
        ----------
        path : str or path
            The file, which by custom ends in .musvm.
        data : bool
            True keeps the training rows of the columns that were used. False leaves out the rows
            and the outcomes: the loaded fit predicts, evaluates, checks and exports, but cannot
            validate, plot or report. A kernel rule still holds its support vectors, which are
            people's covariates, and a warning says so.

        Returns
        -------
        Path
            The file that was written.

        Examples
        --------
        >>> fit.save("credit.musvm").name
        'credit.musvm'
        >>> rule = load_fit(fit.save("rule.musvm", data=False))
        >>> rule.predict(loans).equals(fit.predict(loans))
        True
        """
        from musvmstat.storage.archive import save

        return save(self._study, path, data=flag("data", data))

    def export(self, path: PathLike, keep: str | Sequence[str] = ()) -> Path:
        """Write the rule as SQL or as a Python module, with every constant written out.

        What cannot be written, such as a function of your own, is refused by name. A kernel
        rule has only the Python form, and that file holds people's covariates.

        Parameters
        ----------
        path : str or path
            A .sql file gets one SELECT from a table named ``cases``, giving ``score`` and
            ``action``. A .py file gets ``score(row)`` and ``action(row)``, which take a dict and
            need only the standard library.
        keep : str or list of str, optional
            Columns of ``cases``, such as an identifier, that the SQL gives in front of those two.

        Returns
        -------
        Path
            The file that was written.

        Examples
        --------
        >>> import runpy
        >>> rule = runpy.run_path(str(fit.export("credit_rule.py")))
        >>> rule["action"](loans.iloc[0].to_dict()) == int(fit.predict(loans).iloc[0])
        True
        """
        from musvmstat.export.exporting import export

        return export(self._study, path, keep)
