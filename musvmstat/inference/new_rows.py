"""A fit as it would be shown, had new rows been its own."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from musvmstat.core.description import Description
from musvmstat.training.study import Study


class NewRows(Study):
    """The same rule, with rows that it was not fitted to. Only for drawing and counting."""

    @classmethod
    def of(cls, study: Study, newdata: Any, weights: Any) -> "NewRows":
        rows, _ = study.read(newdata, outcome=True, weights=weights)
        return cls(replace(study.spec, folds=None), study.model, rows, study.call)

    @cached_property
    def description(self) -> Description:
        return super().description.lacking({"support": "these rows were not fitted"})
