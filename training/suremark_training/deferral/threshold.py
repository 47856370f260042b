"""Choose the confidence below which a response goes to a rater, as the item's deferral policy asks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from suremark.items import Deferral
from suremark.results import Reason
from suremark.store.manifest import TrainingRecord
from suremark_training.deferral.certified import RISK, certify
from suremark_training.validation.advice import round_up
from suremark_training.validation.evidence import Candidate
from suremark_training.validation.held_out import HeldOut

BUDGETS = [percent / 100 for percent in range(100)]  # those that `auto` chooses from


def candidates(held_out: HeldOut) -> list[Candidate]:
    """The judged rows as the service would answer them under each budget, the least first."""
    thresholds = budget_thresholds(held_out, BUDGETS)
    return list(map(Candidate, BUDGETS, thresholds, map(held_out.evidence, thresholds)))


def fixed_threshold(deferral: Deferral, held_out: HeldOut, training: TrainingRecord) -> tuple[float | None, str]:
    """The threshold of any policy but `auto`, and a sentence on how it was set."""
    if deferral.budget is not None:
        (threshold,) = budget_thresholds(held_out, [deferral.budget])
        return threshold, f"The least confident {deferral.budget:.0%} of responses go to raters."
    if deferral.max_disagreement is not None:
        return _certified(deferral.max_disagreement, held_out, training)
    return deferral.threshold, f"Responses with a confidence below {deferral.threshold:g} go to raters."


def budget_thresholds(held_out: HeldOut, budgets: Sequence[float]) -> list[float | None]:
    """For each budget, the threshold that defers that share of the held-out rows. This reads no labels."""
    every_view = replace(held_out, model=held_out.model.model_copy(update={"early_stopping": False})).replay(0)
    return [budget_threshold(every_view.confidence, every_view.reasons == Reason.NONE, budget) for budget in budgets]


def budget_threshold(confidence: np.ndarray, eligible: np.ndarray, budget: float) -> float | None:
    """Defer `budget` of all responses for low confidence, taking them from the `eligible` ones."""
    ranked, count = np.sort(confidence[eligible]), round(budget * len(confidence))
    if count >= len(ranked):
        return None
    return float(ranked[count - 1 : count + 1].mean()) if count else 0.0


def _certified(most: float, held_out: HeldOut, training: TrainingRecord) -> tuple[float | None, str]:
    def tally(threshold: float) -> tuple[np.ndarray, np.ndarray]:
        evidence = held_out.evidence(threshold)
        counted = evidence.scored[:, None] & np.isfinite(evidence.human)
        return counted.sum(0), (counted & (evidence.human != evidence.engine)).sum(0)

    certificate, rows = certify(tally, most), sum(training.splits.values())
    bound = f"at most {most:.0%} disagreement with the rater"
    if certificate.threshold is not None and training.used_reviewed_rows:
        why = "the judged labels may have shaped the reviewed synthetic rows"
        return certificate.threshold, f"The threshold aims at {bound}, but that is not guaranteed, since {why}."
    if certificate.threshold is not None:
        folds = " It rests on out-of-fold predictions, so it is approximate." * held_out.out_of_fold
        sentence = f"Scored responses are certified to {bound}, with {1 - RISK:.0%} confidence.{folds}"
        return certificate.threshold, sentence
    if certificate.growth is None:
        remedy = f"At the rates seen, even {99 * rows:,} more scored responses would not be enough: raise the bound."
    else:
        remedy = f"It would take about {round_up((certificate.growth - 1) * rows):,} more scored responses."
    return None, f"No threshold can be certified to {bound}, so every response is deferred. {remedy}"
