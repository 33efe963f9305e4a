"""Predictions, on the rows of the data that they are for."""

from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.rules import Threshold
from musvmstat.core.sample import Sample
from musvmstat.inputs.rows import Rows
from musvmstat.training.study import Study, load_frame

_TYPES = ("action", "score", "label", "probability")


def predict(study: Study, newdata: Any, kind: str) -> pd.Series:
    if kind not in _TYPES and (study.is_decision or kind != "quantile"):
        raise InputError(f"type must be one of {', '.join(map(repr, _TYPES))}; got {kind!r}.")
    rule = study.model.rule
    if kind == "probability" and not isinstance(rule, Threshold):
        raise study.refuse('type="probability"', "only a logit or probit estimates probabilities")
    if kind == "label":
        study.require_decision('type="label"')
    rows, sample = study.read(newdata, outcome=False)
    if isinstance(rule, Threshold) and kind == "probability":
        return on_all_rows(rows, rule.probability(sample), kind)
    scores = _scores(study, sample)
    if not study.is_decision:
        return on_all_rows(rows, scores, "quantile")
    if kind == "score":
        return on_all_rows(rows, scores, kind)
    actions = study.model.target.predict(scores, sample)
    if kind == "label":
        return on_all_rows(rows, pd.Series(action_names(study)).array.take(1 * (actions > 0)), kind)
    return on_all_rows(rows, actions.astype(np.int64), kind)


def fitted_values(study: Study) -> pd.Series:
    return pd.Series(study.scores, index=study.rows.frame.index, name="score", copy=True)


def pred_table(study: Study, newdata: Any) -> pd.DataFrame:
    study.require_decision("pred_table")
    _, sample = study.read(newdata, outcome=True, weights=1)
    actions = study.model.target.predict(_scores(study, sample), sample)
    counts = np.bincount(2 * (sample.y > 0) + (actions > 0), minlength=4).reshape(2, 2)
    outcomes = pd.Index(study.schema.levels, name="outcome")
    return pd.DataFrame(counts, outcomes, pd.Index(action_names(study), name="action"))


def augment(study: Study, newdata: Any) -> pd.DataFrame:
    """The rows with broom's dotted columns. New data need not hold the outcome."""
    frame = study.rows.frame if newdata is None else load_frame(newdata, study.schema.types)
    rows, sample = study.read(None if newdata is None else frame, outcome=False)
    scores, target = _scores(study, sample), study.model.target
    added = {".fitted": scores}
    if study.is_decision:
        added[".action"] = target.predict(scores, sample).astype(np.int64)
        added[".cutoff"] = sample.cutoff
    if isinstance(study.model.rule, Threshold):
        added[".probability"] = study.model.rule.probability(sample)
    if newdata is not None:
        return frame.assign(**{k: on_all_rows(rows, v, k).array for k, v in added.items()})
    if study.is_decision:
        return frame.assign(**added, **{".utility": target.payoff(scores, sample)})
    return frame.assign(**added, **{".resid": sample.y - scores})


def action_names(study: Study) -> tuple[Any, Any]:
    """What to call -1 and +1."""
    utility, levels = study.schema.utility, study.schema.levels
    assert utility is not None and levels is not None
    return utility.actions or levels


def on_all_rows(rows: Rows, values: Array, name: str) -> pd.Series:
    """Spread one value a complete row over all rows of the input, missing at the others."""
    series = pd.Series(values, np.flatnonzero(rows.complete), name=name, copy=True)
    if not rows.complete.all():
        series = series.reindex(range(len(rows.complete)))
    return series.set_axis(rows.index)


def _scores(study: Study, sample: Sample) -> Array:
    is_training = sample is vars(study).get("sample")
    return study.scores if is_training else study.model.rule.score(sample)
