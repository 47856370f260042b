"""Choose the confidence below which a response goes to a human."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from scipy.stats import binom

RISK = 0.05  # the chance that a certified bound is wrong
GRID = np.append(expit(np.arange(9, -2, -0.1)), 0)  # thresholds to try, strictest first, fixed before any data
STARTS = (0.1, 0.3, 0.5)  # coverages at which testing may begin; each holds an equal share of the risk

# For a threshold: by trait, how many labelled responses it accepts, and how many of those disagree with the rater.
Tally = Callable[[float], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Certificate:
    threshold: float | None
    growth: float | None = None  # without a threshold: by what factor more responses would probably give one


def budget_threshold(confidence: np.ndarray, eligible: np.ndarray, budget: float) -> float | None:
    """Defer `budget` of all responses for low confidence. Reads no labels."""
    ranked, count = np.sort(confidence[eligible]), round(budget * len(confidence))
    if count >= len(ranked):
        return None
    return float(ranked[count - 1 : count + 1].mean()) if count else 0.0


def certify(tally: Tally, target: float) -> Certificate:
    """Learn-then-Test: the loosest threshold at which every trait's disagreement is shown to be under `target`.

    Thresholds are tested in order. A pass hands its share of the risk to the next, and a failure loses it (the
    fallback procedure), so one early error does not end the search as it would a plain fixed sequence.
    """
    accepted, wrong = (np.array(counts) for counts in zip(*map(tally, GRID), strict=True))
    p_values = binom.cdf(wrong, accepted, target).max(1)
    fewest = accepted.min(1)
    needed = math.ceil(math.log(RISK) / math.log(1 - target))  # with no errors at all

    shares = np.zeros(len(GRID))
    for start in STARTS:
        enough = np.flatnonzero(fewest >= max(needed, start * fewest[-1]))
        shares[enough[:1]] += RISK / len(STARTS)
    best, held = None, 0.0
    for threshold, p_value, share in zip(GRID, p_values, shares, strict=True):
        held += share
        if held and p_value <= held:
            best = float(threshold)
        else:
            held = 0.0
    return Certificate(best, _growth(accepted, wrong, target) if best is None else None)


def _growth(accepted: np.ndarray, wrong: np.ndarray, target: float) -> float | None:
    """Were the observed rates to hold. None if even a hundred times the responses would not do."""
    usable = accepted.min(1) >= max(1, STARTS[0] * accepted[-1].min())
    for factor in np.geomspace(1.1, 100, 60):
        more = binom.cdf(np.ceil(wrong * factor), np.floor(accepted * factor), target).max(1)
        if (more[usable] <= RISK / len(STARTS)).any():
            return float(factor)
    return None
