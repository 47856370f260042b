"""Find a threshold at which disagreement with the rater is certified to stay under a bound."""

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


def certify(tally: Tally, target: float) -> Certificate:
    """Learn-then-Test: the loosest threshold at which every trait's disagreement is shown to be under `target`.

    Thresholds are tested from the strictest down, by the fallback procedure. Each is tested at the significance level
    that has built up so far: a threshold that passes leaves that level to the next, and one that fails resets it to
    zero. A fresh share of RISK is added at each of STARTS, so one early error does not end the search.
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
    """How many times as many responses would certify a threshold at the observed rates. None if over a hundred."""
    usable = accepted.min(1) >= max(1, STARTS[0] * accepted[-1].min())
    for factor in np.geomspace(1.1, 100, 60):
        more = binom.cdf(np.ceil(wrong * factor), np.floor(accepted * factor), target).max(1)
        if (more[usable] <= RISK / len(STARTS)).any():
            return float(factor)
    return None
