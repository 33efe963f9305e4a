"""Predictions, on the rows of the data that they are for."""

from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.sample import Sample
from musvmstat.inputs.rows import Rows
from musvmstat.training.study import Study, load_frame

_TYPES = ("action", "score", "label", "probability")


def predict(study: Study, newdata: Any, kind: str) -> pd.Series:
    target, words = study.target, study.target.words
    if kind not in (*_TYPES, words.prediction):
        raise InputError(f"type must be one of {', '.join(map(repr, _TYPES))}; got {kind!r}.")
    if kind == "probability" and study.rule.scale is None:
        reason = "its score is no probability; a logit's is, and so is that of a logistic loss"
        raise study.refuse('type="probability"', reason)
    if kind == "label":
        study.require("actions", 'type="label"')
    rows, sample = study.read(newdata, outcome=False)
    if kind == "probability":
        return on_all_rows(rows, study.rule.probability(sample), kind)
    scores = _scores(study, sample)
    if kind == "score":
        return on_all_rows(rows, scores, words.score)
    predictions = target.predict(scores, sample)
    if kind == "label":
        chosen = np.searchsorted(target.actions, predictions)
        return on_all_rows(rows, pd.Series(action_labels(study)).array.take(chosen), kind)
    return on_all_rows(rows, target.reported(predictions), words.prediction)


def fitted_values(study: Study) -> pd.Series:
    return pd.Series(study.scores, index=study.rows.frame.index, name="score", copy=True)


def pred_table(study: Study, newdata: Any) -> pd.DataFrame:
    study.require("actions", "pred_table")
    _, sample = study.read(newdata, outcome=True, weights=1)
    actions = study.target.actions
    chosen = np.searchsorted(actions, study.target.predict(_scores(study, sample), sample))
    counts = [np.bincount(chosen[sample.y == y], minlength=len(actions)) for y in (-1, 1)]
    outcomes = pd.Index(study.schema.levels, name="outcome")
    return pd.DataFrame(counts, outcomes, pd.Index(action_labels(study), name="action"))


def augment(study: Study, newdata: Any) -> pd.DataFrame:
    """The rows with broom's dotted columns. New data need not hold the outcome."""
    frame = study.rows.frame if newdata is None else load_frame(newdata, study.schema.types)
    rows, sample = study.read(None if newdata is None else frame, outcome=False)
    scores = _scores(study, sample)
    added = {".fitted": scores, **study.target.annotations(scores, sample)}
    if study.rule.scale is not None:
        added[".probability"] = study.rule.probability(sample)
    if newdata is None:
        added |= study.target.hindsight(scores, sample)
    else:
        added = {name: on_all_rows(rows, values, name).array for name, values in added.items()}
    # One concatenation: inserting columns into a wide frame makes pandas warn.
    kept = frame.drop(columns=[name for name in added if name in frame])
    table = pd.concat([kept.reset_index(drop=True), pd.DataFrame(added)], axis="columns")
    return table.set_axis(frame.index)


def action_labels(study: Study) -> tuple[Any, ...]:
    """The actions' names, or else the outcomes that they bet on."""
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
