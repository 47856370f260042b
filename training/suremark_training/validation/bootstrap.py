"""Resample students, to learn how far a figure could lie from its true value.

An array of *draws* has the observed value first along its first axis, and then one value for each resample.
"""

import warnings
from collections.abc import Iterable

import numpy as np

from suremark_training.validation.statistics import ratio

RESAMPLES = 1_000
# Past this many students, they are pooled at random into this many bundles, and whole bundles are resampled.
# Bundles are as independent as students are, and a million rows then cost no more to resample than a thousand.
MOST_BUNDLES = 1_000
MOST_UNDEFINED = 0.1  # a figure that is undefined in more of the resamples than this has no interval


class Bootstrap:
    def __init__(self, students: np.ndarray) -> None:
        rng, (names, numbers) = np.random.default_rng(0), np.unique(students, return_inverse=True)
        self._count = max(1, min(len(names), MOST_BUNDLES))
        self._bundles = rng.permutation(len(names))[numbers] % self._count
        resampled = rng.multinomial(self._count, np.full(self._count, 1 / self._count), RESAMPLES)
        self._times_drawn = np.vstack([np.ones(self._count), resampled])

    def totals(self, codes: Iterable[np.ndarray], weights: np.ndarray, size: int) -> np.ndarray:
        """The total weight of the rows with each code from 0 to `size` - 1, as (draws, arrays of codes, size).

        A row whose code is NaN is not counted.
        """
        tables = []
        for code in codes:
            rows = np.flatnonzero(np.isfinite(code) & (weights > 0))
            cells = self._bundles[rows] * size + code[rows].astype(int)
            tables.append(np.bincount(cells, weights[rows], self._count * size).reshape(self._count, size))
        return (self._times_drawn @ np.hstack(tables)).reshape(1 + RESAMPLES, len(tables), size)

    def share(self, masks: Iterable[np.ndarray], weights: np.ndarray) -> np.ndarray:
        """The weighted share of the rows that each mask picks, as (draws, masks)."""
        totals = self.totals(masks, weights, 2)
        return ratio(totals[..., 1], totals.sum(-1))


def quantile(draws: np.ndarray, share: float) -> np.ndarray:
    """Of the resampled values. NaN where too many of them are undefined."""
    undefined = np.isnan(draws[1:]).mean(0) > MOST_UNDEFINED
    with warnings.catch_warnings(action="ignore"):  # that some are all undefined
        return np.where(undefined, np.nan, np.nanquantile(draws[1:], share, axis=0))


def interval(draws: np.ndarray) -> list[float] | None:
    """The 95% percentile interval of one figure."""
    ends = [float(quantile(draws, share)) for share in (0.025, 0.975)]
    return ends if np.isfinite([draws[0], *ends]).all() else None


def number(value: float | np.ndarray) -> float | None:
    """A figure as JSON holds it."""
    return float(value) if np.isfinite(value) else None
