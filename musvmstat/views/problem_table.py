"""The problems in new rows, as a table."""

from typing import Any

import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.inputs.problems import find_problems
from musvmstat.training.study import Study, load_frame


def problems(study: Study, newdata: Any) -> tuple[pd.DataFrame, Array]:
    """A row for each problem, and for each of those the position of its row in `newdata`."""
    frame = load_frame(newdata, study.schema.types)
    return find_problems(study.model.encoder, frame, study.rule.score)
