"""Compare an engine's results with human scores. Training and `evaluate` both end here."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from suremark.items import Gates, Rubric, Trait
from suremark_training.validation import statistics as st
from suremark_training.validation.evidence import Evidence
from suremark_training.validation.gates import trait_gates, verdict

RESAMPLES = 1_000
CALIBRATION_BINS = 10
WORKLOADS = np.arange(0, 1, 0.05)

Figures = dict[str, Any]


class Sample:
    """Rows merged into distinct patterns, so that the bootstrap costs the same for a million rows as for a hundred."""

    def __init__(self, weights: np.ndarray, *columns: np.ndarray) -> None:
        rows = np.nan_to_num(np.column_stack([weights, *columns]), nan=np.inf)  # NaNs would each count as distinct
        patterns, self.counts = np.unique(rows, axis=0, return_counts=True)
        weight, *self.columns = np.where(np.isinf(patterns), np.nan, patterns).T
        n = len(rows)
        draws = np.random.default_rng(0).multinomial(n, self.counts / n, RESAMPLES) if n else np.zeros((RESAMPLES, 0))
        self.weights, self._resampled = self.counts * weight, draws * weight

    def estimate(self, statistic: Callable[[np.ndarray], np.ndarray]) -> tuple[float | None, list[float] | None]:
        """The value and its 95% interval; None for whichever is undefined."""
        value, draws = _number(statistic(self.weights)), statistic(self._resampled)
        if value is None or np.isnan(draws).mean() > 0.1:
            return value, None
        return value, np.nanpercentile(draws, [2.5, 97.5]).tolist()


def judge(item: Rubric, limits: Gates, evidence: Evidence) -> Figures:
    """Every figure of the report, as plain JSON values."""
    traits = {name: _trait(limits, trait, evidence, t) for t, (name, trait) in enumerate(item.traits.items())}
    reasons, counts = np.unique(evidence.reasons[~evidence.scored], return_counts=True)
    return {
        "item": item.id,
        "responses": len(evidence.scored),
        "scored": int(evidence.scored.sum()),
        "reasons": dict(zip(map(str, reasons), counts.tolist(), strict=True)),
        **verdict(traits),
        "traits": traits,
    }


def level_shares(item: Rubric, evidence: Evidence) -> dict[str, list[float]]:
    """By trait, each level's share of the scores that the engine gave."""
    given = evidence.engine[evidence.scored].astype(int)
    return {
        name: (np.bincount(given[:, t], minlength=len(levels)) / max(1, len(given))).tolist()
        for t, (name, levels) in enumerate(item.levels.items())
    }


def _trait(limits: Gates, trait: Trait, evidence: Evidence, t: int) -> Figures:
    h, second, m, scored = evidence.human[:, t], evidence.second[:, t], evidence.engine[:, t], evidence.scored
    labelled, ran = np.isfinite(h), np.isfinite(m)
    # Humans may have labelled every deferred response but only a sample of the scored ones, so each label stands
    # for the responses of its own sort.
    weights = np.zeros(len(h))
    for sort in (scored, ran & ~scored, ~ran):
        weights[sort & labelled] = sort.sum() / max(1, (sort & labelled).sum())

    def compare(rows: np.ndarray, given: np.ndarray) -> Figures:
        return _agreement(trait, weights[rows], h[rows], second[rows], given[rows])

    judged, double = labelled & ran, labelled & np.isfinite(second)
    figures: Figures = {
        "levels": trait.levels,
        "ordered": trait.ordered,
        "weighted": bool((weights > 1).any()),
        "representative": all((sort & labelled).any() or not sort.any() for sort in (scored, ran & ~scored)),
        "engine": compare(judged, m),
        "accepted": compare(labelled & scored, m),
        "final": compare(labelled, np.where(scored, m, h)),
        "human_human": _between_humans(trait, weights[double], h[double], second[double]) if double.any() else None,
        "subgroups": {
            name: _subgroups(trait, weights[judged], h[judged], m[judged], values[judged], limits.min_subgroup)
            for name, values in evidence.subgroups.items()
        },
        "workload": _workload(trait, weights[judged], h[judged], m[judged], evidence.confidence[judged]),
        "calibration": _calibration(weights[judged], (h == m)[judged], evidence.confidence[judged]),
    }
    return figures | {"gates": trait_gates(figures, limits)}


def _estimates(sample: Sample, statistics: dict[str, Callable[[np.ndarray], np.ndarray] | None]) -> Figures:
    found = {name: sample.estimate(compute) if compute else (None, None) for name, compute in statistics.items()}
    intervals = {name: interval for name, (_, interval) in found.items()}
    return {
        "n": int(sample.counts.sum()),
        **{name: value for name, (value, _) in found.items()},
        "intervals": intervals,
    }


def _pair_statistics(trait: Trait, h: np.ndarray, m: np.ndarray, smd: Callable[..., np.ndarray]) -> dict[str, Any]:
    on_a_scale = {"adjacent": st.adjacent, "qwk": st.qwk, "smd": smd}
    statistics = {name: partial(f, h, m) for name, f in {"exact": st.exact, "kappa": st.kappa}.items()}
    return statistics | {name: partial(f, h, m) if trait.ordered else None for name, f in on_a_scale.items()}


def _agreement(trait: Trait, weights: np.ndarray, *columns: np.ndarray) -> Figures:
    sample = Sample(weights, *columns)
    (h, second, m), w = sample.columns, sample.weights
    prmse = partial(st.prmse, np.column_stack([h, second]), m) if trait.ordered else None
    figures = _estimates(sample, _pair_statistics(trait, h, m, st.smd) | {"prmse": prmse})
    figures["effective_n"] = float(weights.sum() ** 2 / (weights**2).sum()) if len(weights) else 0.0
    figures["by_level"] = {
        level: _estimates(sample, {f.__name__: partial(f, h, m, level=k) for f in (st.precision, st.recall, st.f1)})
        | {"n": int(sample.counts[h == k].sum())}
        for k, level in enumerate(trait.levels)
    }
    positions = range(len(trait.levels))
    figures["confusion"] = [[round(w[(h == a) & (m == b)].sum()) for b in positions] for a in positions]
    return figures


def _between_humans(trait: Trait, weights: np.ndarray, *columns: np.ndarray) -> Figures:
    sample = Sample(weights, *columns)
    first, second = sample.columns
    return _estimates(sample, _pair_statistics(trait, first, second, st.pooled_smd))


def _subgroups(
    trait: Trait, weights: np.ndarray, human: np.ndarray, engine: np.ndarray, values: np.ndarray, least: int
) -> Figures:
    """A small group's name is hidden along with its figures: it could identify a student."""
    names, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    shown = (counts >= least) & (names != "")
    sample = Sample(weights, human, engine, np.where(shown[codes], codes, np.nan))
    h, m, code = sample.columns

    def group(member: np.ndarray) -> Figures:
        statistics = {
            "exact": lambda w: st.exact(h, m, w * member),
            "dsm": partial(st.dsm, h, m, member=member) if trait.ordered else None,
        }
        return _estimates(sample, statistics) | {"n": int(sample.counts[member].sum())}

    groups = {str(names[k]): group(code == k) for k in np.flatnonzero(shown)}
    return {"groups": groups, "hidden": int((~shown & (names != "")).sum())}


def _workload(trait: Trait, w: np.ndarray, h: np.ndarray, m: np.ndarray, confidence: np.ndarray) -> list[Figures]:
    """What sending each share of the least confident responses to humans would buy."""
    if not len(w):
        return []
    order = np.argsort(confidence, kind="stable")
    w, h, m, confidence = w[order], h[order], m[order], confidence[order]
    size = len(trait.levels)
    human, engine = np.divmod(np.arange(size * size), size)
    rows = []
    for share, first in zip(WORKLOADS, np.searchsorted(w.cumsum(), WORKLOADS * w.sum(), side="right"), strict=True):
        kept = np.bincount((h[first:] * size + m[first:]).astype(int), w[first:], size * size)
        final = kept + np.bincount((h[:first] * (size + 1)).astype(int), w[:first], size * size)
        rows.append(
            {
                "deferred": round(float(share), 2),
                "threshold": _number(confidence[first]),
                "accepted_exact": _number(st.exact(human, engine, kept)),
                "final_exact": _number(st.exact(human, engine, final)),
                "final_agreement": _number((st.qwk if trait.ordered else st.kappa)(human, engine, final)),
            }
        )
    return rows


def _calibration(w: np.ndarray, right: np.ndarray, confidence: np.ndarray) -> list[Figures]:
    bins = np.minimum(np.floor(confidence * CALIBRATION_BINS), CALIBRATION_BINS - 1)
    members = (bins == k for k in range(CALIBRATION_BINS))
    return [
        {
            "n": int(b.sum()),
            "confidence": _number(st.mean(confidence[b], w[b])),
            "exact": _number(st.mean(right[b], w[b])),
        }
        for b in members
        if b.any()
    ]


def _number(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None
