"""Choose the confidence below which a response goes to a rater, as the item's deferral policy asks."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from suremark.items import Deferral
from suremark.results import Reason
from suremark_training.deferral.certified import RISK, certify
from suremark_training.validation.held_out import HeldOut


def choose_threshold(deferral: Deferral, held_out: HeldOut, rows: int) -> tuple[float | None, str]:
    """The threshold, and a sentence on how it was set. `rows` is the number of responses in the item's tables."""
    if deferral.budget is not None:
        (threshold,) = budget_thresholds(held_out, [deferral.budget])
        return threshold, f"The least confident {deferral.budget:.0%} of responses go to human raters."
    if deferral.max_disagreement is not None:
        return _certified(deferral.max_disagreement, held_out, rows)
    return deferral.threshold, f"Responses with a confidence below {deferral.threshold:g} go to human raters."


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


def _certified(most: float, held_out: HeldOut, rows: int) -> tuple[float | None, str]:
    def tally(threshold: float) -> tuple[np.ndarray, np.ndarray]:
        evidence = held_out.evidence(threshold)
        counted = evidence.scored[:, None] & np.isfinite(evidence.human)
        return counted.sum(0), (counted & (evidence.human != evidence.engine)).sum(0)

    certificate = certify(tally, most)
    bound = f"at most {most:.0%} disagreement with the rater"
    if certificate.threshold is not None:
        folds = " It rests on out-of-fold predictions, so it is approximate." * held_out.out_of_fold
        sentence = f"Scored responses are certified to {bound}, with {1 - RISK:.0%} confidence.{folds}"
        return certificate.threshold, sentence
    if certificate.growth is None:
        remedy = f"At the rates seen, even {99 * rows:,} more scored responses would not be enough: raise the bound."
    else:
        remedy = f"It would take about {round_up((certificate.growth - 1) * rows):,} more scored responses."
    return None, f"No threshold can be certified to {bound}, so every response is deferred. {remedy}"


def round_up(count: float) -> int:
    """To two significant figures, and at least to tens."""
    step = 10 ** max(1, math.floor(math.log10(count)) - 1)
    return int(math.ceil(count / step) * step)
