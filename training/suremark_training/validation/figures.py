"""One trait's figures at one threshold, as plain JSON values. An undefined one is None."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from suremark_training.validation import statistics as st
from suremark_training.validation.bootstrap import interval, number
from suremark_training.validation.evidence import Evidence
from suremark_training.validation.sweep import Sweep
from suremark_training.validation.tallies import Statistic, Tallies

CALIBRATION_BINS = 10
WORKLOAD_STEP = 5  # percent

Figures = dict[str, Any]


def trait_figures(sweep: Sweep, name: str, candidate: int) -> Figures:
    tallies, evidence = sweep.tallies[name], sweep.candidates[candidate].evidence
    engine, second = evidence.engine[:, tallies.position], evidence.second[:, tallies.position]
    humans = _agreement(tallies, second, tallies.double_weights, st.pooled_smd) if tallies.double.any() else None
    return {
        "levels": tallies.trait.levels,
        "ordered": tallies.trait.ordered,
        "weighted": len(np.unique(tallies.weights[tallies.labelled])) > 1,
        "representative": evidence.represented_by(tallies.labelled),
        "double_scored": not tallies.double_shortage,
        "engine": _agreement(tallies, engine, tallies.weights, with_prmse=True),
        "accepted": _agreement(tallies, np.where(evidence.scored, engine, np.nan), tallies.weights, with_prmse=True),
        "final": _final(tallies, evidence, candidate),
        "human_human": humans,
        "levels_scored": _levels_scored(tallies, evidence, candidate),
        "subgroups": {column: _subgroups(sweep, tallies, column, candidate) for column in evidence.subgroups},
        "workload": _workload(sweep, tallies),
        "calibration": _calibration(tallies, evidence),
    }


def _estimates(draws: Mapping[str, np.ndarray | None]) -> Figures:
    """Each figure, and under `intervals` its 95% interval."""
    values = {name: None if found is None else number(found[0]) for name, found in draws.items()}
    return values | {"intervals": {name: None if found is None else interval(found) for name, found in draws.items()}}


def _agreement(
    tallies: Tallies, given: np.ndarray, weights: np.ndarray, smd: Statistic = st.smd, with_prmse: bool = False
) -> Figures:
    """The `given` levels against the first rater's, on the rows that have both and a weight."""
    trait, rows = tallies.trait, np.isfinite(given) & (weights > 0)
    tally = tallies.count([given], weights)[:, 0]
    draws: dict[str, np.ndarray | None] = {f.__name__: tallies.of(f, tally) for f in (st.exact, st.kappa)}
    on_a_scale = {"adjacent": st.adjacent, "qwk": st.qwk, "smd": smd}
    draws |= {name: tallies.of(f, tally) if trait.ordered else None for name, f in on_a_scale.items()}
    draws["prmse"] = _prmse(tallies, given, weights) if with_prmse and trait.ordered else None

    size = len(trait.levels)
    confusion = np.bincount((tallies.human * size + given)[rows].astype(int), minlength=size**2).reshape(size, size)
    by_level = {
        level: {"n": int(confusion[k].sum())}
        | _estimates({f.__name__: tallies.of(partial(f, level=k), tally) for f in (st.precision, st.recall, st.f1)})
        for k, level in enumerate(trait.levels)
    }
    counts = {"n": int(rows.sum()), "effective_n": st.effective_size(weights[rows]), "confusion": confusion.tolist()}
    return counts | _estimates(draws) | {"by_level": by_level}


def _prmse(tallies: Tallies, given: np.ndarray, weights: np.ndarray) -> np.ndarray:
    size = len(tallies.trait.levels)
    second = np.nan_to_num(tallies.evidence.second[:, tallies.position], nan=size)  # one more code, for no score
    shape = (size, size + 1, size)
    tally = tallies.bootstrap.totals([(tallies.human * (size + 1) + second) * size + given], weights, math.prod(shape))
    first, other, engine = np.indices(shape).reshape(3, -1)
    return st.prmse(np.column_stack([first, np.where(other == size, np.nan, other)]), engine, tally[:, 0])


def _final(tallies: Tallies, evidence: Evidence, candidate: int) -> Figures:
    """Agreement is known only on a fair sample of double-scored rows, or where nothing at all is deferred."""
    if tallies.double.any() and evidence.represented_by(tallies.double):
        weights = tallies.double_weights
    else:
        weights = tallies.weights * evidence.scored.all()
    figures = _agreement(tallies, evidence.final(tallies.position), weights)
    if tallies.trait.ordered:
        smd = tallies.of(st.smd, tallies.recorded[:, candidate])
        figures["smd"], figures["intervals"]["smd"] = number(smd[0]), interval(smd)
    return figures


def _levels_scored(tallies: Tallies, evidence: Evidence, candidate: int) -> Figures:
    """By level: how much of it the engine scores, how much of it the engine gets wrong, and how often it is given."""
    scored, everything = tallies.scored[0, candidate], tallies.recorded[0, candidate]
    given = evidence.engine[evidence.scored, tallies.position]
    rows = {}
    for k, level in enumerate(tallies.trait.levels):
        theirs = tallies.h == k
        rows[level] = {
            "n": int((tallies.human == k).sum()),
            "scored": number(st.ratio(scored @ theirs, everything @ theirs)),
            "wrong": number(st.ratio(scored @ (theirs & (tallies.m != k)), everything @ theirs)),
            "given": int((given == k).sum()),
        }
    return rows


def _subgroups(sweep: Sweep, tallies: Tallies, column: str, candidate: int) -> Figures:
    evidence, position = sweep.candidates[candidate].evidence, tallies.position

    def dsm(everyone: np.ndarray, members: np.ndarray) -> np.ndarray | None:
        return st.dsm(tallies.h, tallies.m, everyone[:, candidate], members) if tallies.trait.ordered else None

    def group(rows: np.ndarray) -> Figures:
        weights = tallies.weights * rows
        engine, recorded = tallies.count([evidence.engine[:, position], evidence.recorded(position)], weights).swapaxes(
            0, 1
        )
        draws = {
            "deferred": tallies.bootstrap.share([~evidence.scored], weights * evidence.needs_a_score)[:, 0],
            "exact": tallies.of(st.exact, engine),
            "dsm": dsm(tallies.engine, engine),
            "final_dsm": dsm(tallies.recorded, recorded),
        }
        return {"n": int((rows & tallies.labelled).sum())} | _estimates(draws)

    groups, hidden = tallies.subgroups(column, sweep.limits.min_subgroup)
    return {"groups": {name: group(rows) for name, rows in groups.items()}, "hidden": hidden}


def _workload(sweep: Sweep, tallies: Tallies) -> list[Figures]:
    """What each budget would buy."""
    final = tallies.final[0] * (not tallies.double_shortage)
    return [
        {
            "deferred": budget,
            "threshold": threshold,
            "automation": number(sweep.automation[0, k]),
            "accepted_exact": number(tallies.of(st.exact, tallies.scored[0, k])),
            "final_exact": number(tallies.of(st.exact, final[k])),
            "final_agreement": number(tallies.agreement(final[k])),
            "passes": bool(sweep.passes[0, k]),
        }
        for k, (budget, threshold, _) in enumerate(sweep.candidates[: sweep.budgets])
        if round(100 * (budget or 0)) % WORKLOAD_STEP == 0
    ]


def _calibration(tallies: Tallies, evidence: Evidence) -> list[Figures]:
    engine, confidence = evidence.engine[:, tallies.position], evidence.confidence
    bins = np.minimum(np.floor(confidence * CALIBRATION_BINS), CALIBRATION_BINS - 1)
    members = ((bins == k) & tallies.labelled & np.isfinite(engine) for k in range(CALIBRATION_BINS))
    return [
        {
            "n": int(rows.sum()),
            "confidence": number(st.mean(confidence[rows], tallies.weights[rows])),
            "exact": number(st.exact(tallies.human[rows], engine[rows], tallies.weights[rows])),
        }
        for rows in members
        if rows.any()
    ]
