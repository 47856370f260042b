"""Apply an item's deferral policy to held-out predictions, and replay what the service would have done."""

import math
from dataclasses import dataclass, replace

import numpy as np

from suremark.confidence import accepted, aggregate, replay
from suremark.items import Item
from suremark_training.dataset import Dataset
from suremark_training.deferral import RISK, budget_threshold, certify
from suremark_training.trainer import Outcome
from suremark_training.validation.judgement import Evidence


@dataclass(frozen=True)
class Served:
    """The judged rows, as the service would have answered them."""

    rows: np.ndarray
    evidence: Evidence
    views: np.ndarray


def choose_threshold(item: Item, data: Dataset, outcome: Outcome) -> tuple[float | None, str]:
    """The threshold, and a sentence on how it was set."""
    policy = item.deferral
    if policy.budget is not None:
        confidence = np.concatenate([aggregate(part.views, part.method).confidence for part in outcome.held_out])
        threshold = budget_threshold(confidence, _other_reasons(data, outcome) == "", policy.budget)
        return threshold, f"The least confident {policy.budget:.0%} of responses go to human raters."
    if policy.max_disagreement is None:
        return policy.threshold, f"Responses with a confidence below {policy.threshold:g} go to human raters."

    def tally(threshold: float) -> tuple[np.ndarray, np.ndarray]:
        evidence = serve(item, data, outcome, threshold).evidence
        counted = evidence.scored[:, None] & np.isfinite(evidence.human)
        return counted.sum(0), (counted & (evidence.human != evidence.engine)).sum(0)

    certificate = certify(tally, policy.max_disagreement)
    bound = f"at most {policy.max_disagreement:.0%} disagreement with the rater"
    if certificate.threshold is not None:
        folds = " It rests on out-of-fold predictions, so it is approximate." * (len(outcome.held_out) > 1)
        return (
            certificate.threshold,
            f"Scored responses are certified to {bound}, with {1 - RISK:.0%} confidence.{folds}",
        )
    if certificate.growth is None:
        remedy = (
            f"At the rates seen, even {99 * len(data):,} more scored responses would not be enough: raise the bound."
        )
    else:
        remedy = f"It would take about {_round_up((certificate.growth - 1) * len(data)):,} more scored responses."
    return None, f"No threshold can be certified to {bound}, so every response is deferred. {remedy}"


def serve(item: Item, data: Dataset, outcome: Outcome, threshold: float | None) -> Served:
    replays = [replay(part.views, replace(part.method, threshold=threshold)) for part in outcome.held_out]
    judged = np.concatenate([part.judged for part in outcome.held_out])
    rows = np.concatenate([part.rows for part in outcome.held_out])[judged]
    confidence = np.concatenate([verdicts.confidence for verdicts, _ in replays])[judged]
    reasons = _other_reasons(data, outcome)[judged]
    reasons[(reasons == "") & ~accepted(confidence, threshold)] = "low_confidence"
    evidence = Evidence(
        human=data.labels[rows, :, 0],
        second=data.labels[rows, :, 1],
        engine=np.concatenate([verdicts.levels for verdicts, _ in replays])[judged].astype(float),
        confidence=confidence,
        scored=reasons == "",
        reasons=reasons,
        subgroups=dict(zip(item.subgroups, data.subgroups[rows].T, strict=True)),
    )
    return Served(rows, evidence, np.concatenate([used for _, used in replays])[judged])


def _other_reasons(data: Dataset, outcome: Outcome) -> np.ndarray:
    """For each held-out row, why it would be deferred at any confidence."""
    reasons = np.concatenate([data.reasons[part.rows] for part in outcome.held_out])
    far = outcome.familiarity.is_far(np.concatenate([part.measures for part in outcome.held_out]))
    reasons[far & (reasons == "")] = "unfamiliar"
    return reasons


def _round_up(count: float) -> int:
    step = 10 ** max(1, math.floor(math.log10(count)) - 1)
    return int(math.ceil(count / step) * step)
