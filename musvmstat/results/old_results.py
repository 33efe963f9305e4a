"""The results that a pickle of release 1.0.0 names in modules that have since been renamed."""

from typing import Any

from musvmstat.results.comparison_result import Comparison
from musvmstat.results.search_result import Search
from musvmstat.storage import pickles


class _OldSearch:
    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Search(pickles.migrated_study(state["_study"]))))
        self.__class__ = Search  # type: ignore[assignment]


def support_pickles() -> None:
    """Let fits be pickled as records, and let the pickles of 1.0.0 find their names."""
    pickles.install(
        {"results.search.Search": _OldSearch, "results.comparison.Comparison": Comparison}
    )
