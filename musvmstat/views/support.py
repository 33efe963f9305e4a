"""Support vectors and their votes.

Multipliers are not unique when rows tie, so the margin defines a support vector (Sun's footnote 8).
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.blend import Blend
from musvmstat.core.errors import InputError
from musvmstat.core.limits import MAX_VOTES
from musvmstat.core.sample import Sample
from musvmstat.core.targets import Decision, class_margins
from musvmstat.estimators.machine import Machine
from musvmstat.training.study import Part, Study
from musvmstat.views.coefficients import INTERCEPT

ANCHOR = "(anchor)"
_ON_MARGIN = 1e-6


class Support(NamedTuple):
    """The support vectors of one solved problem."""

    positions: Array  # in the study's sample
    sample: Sample
    multipliers: Array  # signed
    max_multipliers: Array
    costs: Array
    scores: Array
    residuals: Array  # the margin, or a quantile fit's outcome, minus the score; 0 if on it


def support_of(machine: Machine, part: Part) -> Support:
    learnable, loss = np.flatnonzero(machine.loss.learnable(part.sample)), machine.loss
    multipliers = part.rule.certificate.multipliers
    if multipliers is None:  # no problem was solved
        return Support(learnable[:0], part.sample.take(learnable[:0]), *np.zeros((5, 0)))
    sample, scores = machine.learnable(part.sample), part.scores()[learnable]
    r, lo, hi = loss.loss(sample, part.setting["rho"])
    e = r - scores
    e[np.abs(e) <= _ON_MARGIN * part.rule.certificate.unit] = 0.0
    kept = (e == 0) | (np.maximum(lo * e, hi * e) > 0)
    costs = loss.wrong_costs(sample) if isinstance(loss, Decision) else np.ones(len(e))
    columns = multipliers, np.where((multipliers > 0) | (lo == 0), hi, -lo), costs, scores, e
    return Support(part.positions[learnable][kept], sample.take(kept), *(c[kept] for c in columns))


def count_support(study: Study) -> int:
    machine = study.machine("support_vectors")
    positions = [support_of(machine, part).positions for part in study.parts]
    return len(np.unique(np.concatenate(positions)))


def support_vectors(study: Study) -> pd.DataFrame:
    machine = study.machine("support_vectors")
    supports = [support_of(machine, part) for part in study.parts]
    return pd.concat([_table(study, b, support) for b, support in enumerate(supports)])


def _table(study: Study, b: int, support: Support) -> pd.DataFrame:
    y, e = support.sample.y, support.residuals
    columns: dict[str, Array] = {
        **({"region": study.region_labels[b : b + 1].repeat(len(y))} if study.is_localized else {}),
        "outcome": y.astype(np.int64) if study.is_decision else y,
        "multiplier": np.abs(support.multipliers),
        "max_multiplier": support.max_multipliers,
        **({"loss_if_wrong": support.costs} if study.is_decision else {}),
        "score": support.scores,
        "slack": np.abs(e),
    }
    if study.is_decision:
        cases, names = [e == 0, (support.scores > 0) == (y > 0)], ["on margin", "inside margin"]
        columns["position"] = np.select(cases, names, "misclassified")
    else:
        columns["position"] = np.select([e == 0, e > 0], ["on quantile", "above"], "below")
    covariates = study.rows.frame[list(study.schema.covariates)].iloc[support.positions]
    for name, values in covariates.items():
        columns[f"{name} (covariate)" if name in columns else name] = values.array
    return pd.DataFrame(columns, index=covariates.index)


def votes(study: Study, newdata: Any) -> pd.DataFrame:
    machine = study.machine("votes")
    if machine.solver == "l1":
        raise study.refuse(
            "votes", "under the L1 penalty a score is not a sum over support vectors"
        )
    rows, sample = study.read(newdata, outcome=False)
    voting = [
        (part, support_of(machine, part), share)
        for part, share in zip(study.parts, study.shares(sample), strict=True)
        if len(share.rows) or not study.is_localized
    ]
    voters = np.unique([position for _, support, _ in voting for position in support.positions])
    if len(rows.index) * len(voters) > MAX_VOTES:
        raise InputError(
            f"{len(voters):,} support vectors voting on {len(rows.index):,} rows is past "
            f"the limit of {MAX_VOTES:,} votes. Pass only the rows that you want explained."
        )
    labels = [*study.rows.frame.index[voters.astype(int)], INTERCEPT]
    cast = np.zeros((len(sample), len(labels)))
    if isinstance(study.own_rule, Blend):
        cast[study.own_rule.cells(sample) < 0, -1] = study.own_rule.elsewhere
    for part, support, (here, v) in voting:
        cast[here, -1] += v * part.rule.kappa_0
        if len(support.positions):
            cells = np.ix_(here, np.searchsorted(voters, support.positions))
            cast[cells] += v[:, None] * votes_of(part, support, sample.take(here))
    if study.anchor is not None:
        labels, cast = [*labels, ANCHOR], np.column_stack([cast, study.anchor.score(sample)])
    table = np.full((len(rows.index), len(labels)), np.nan)
    table[rows.complete] = cast
    return pd.DataFrame(table, rows.index, pd.Index(labels, dtype=object, tupleize_cols=False))


def votes_of(part: Part, support: Support, sample: Sample) -> Array:
    """lambda_i y_i K_c(x, X_i) / mu, as in Sun's section 3.2.3: a column a support vector."""
    rule = part.rule
    K = rule.basis.gram(sample.X, support.sample.X)
    if rule.kappa_c > 0:
        K += np.outer(rule.z(sample), rule.z(support.sample))
    return K * (rule.certificate.unit * support.multipliers / part.setting["mu"])


def margin(study: Study) -> float:
    """The distance between the two class margins, in the space of the scaled features."""
    study.require_decision("margin")
    study.machine("margin")
    part = study.only_part("margin")
    norm = part.rule.certificate.norm
    return sum(class_margins(part.setting["rho"])) / norm if norm > 0 else np.inf
