"""The members of a result that hand the rule over to those who run it."""

from pathlib import Path

from musvmstat.core.files import PathLike
from musvmstat.training.study import Study


class ProductionMembers:
    _study: Study

    def save(self, path: PathLike) -> Path:
        """Write a file for `load_fit`. It holds no pickle, but holds the columns that were used.

        Parameters
        ----------
        path : str or path
            The file, which by custom ends in .musvm.

        Returns
        -------
        Path
            The file that was written.

        Examples
        --------
        >>> fit.save("credit.musvm").name
        'credit.musvm'
        """
        from musvmstat.storage.archive import save

        return save(self._study, path)
