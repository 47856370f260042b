"""Agreement statistics, by the formulas in docs/validation.md. An undefined one is NaN.

`h` and `m` are the human's and the machine's scores. `w` says how many responses each pair stands for, and may have
leading axes, so that one call computes a statistic for every bootstrap sample.
"""

import numpy as np

Array = np.ndarray
ROUNDING = 1e-12


def ratio(top: Array, bottom: Array) -> Array:
    return top / np.where(bottom > ROUNDING, bottom, np.nan)


def mean(x: Array, w: Array) -> Array:
    return ratio(w @ x.astype(float), w.sum(-1))


def variance(x: Array, w: Array, ddof: int = 0) -> Array:
    return ratio((mean(x**2, w) - mean(x, w) ** 2) * w.sum(-1), w.sum(-1) - ddof)


def deviation(x: Array, w: Array) -> Array:
    spread = variance(x, w, ddof=1)
    return np.sqrt(np.where(spread > ROUNDING, spread, np.nan))


def exact(h: Array, m: Array, w: Array) -> Array:
    return mean(h == m, w)


def adjacent(h: Array, m: Array, w: Array) -> Array:
    return mean(np.abs(h - m) <= 1, w)


def kappa(h: Array, m: Array, w: Array) -> Array:
    chance = sum((mean(h == level, w) * mean(m == level, w) for level in np.unique(h)), np.zeros(w.shape[:-1]))
    return ratio(exact(h, m, w) - chance, 1 - chance)


def qwk(h: Array, m: Array, w: Array) -> Array:
    mean_h, mean_m = mean(h, w), mean(m, w)
    return ratio(2 * (mean(h * m, w) - mean_h * mean_m), mean(h**2 + m**2, w) - 2 * mean_h * mean_m)


def smd(h: Array, m: Array, w: Array) -> Array:
    return mean(m - h, w) / deviation(h, w)


def pooled_smd(first: Array, second: Array, w: Array) -> Array:
    """Between two humans, neither of whom is the reference."""
    return ratio(mean(second - first, w), np.sqrt((variance(first, w, 1) + variance(second, w, 1)) / 2))


def dsm(h: Array, m: Array, w: Array, members: Array) -> Array:
    """A subgroup's mean of z(M) - z(H), both standardised on the whole set. `members` is the subgroup's part of `w`."""
    z_h, z_m = ((mean(x, members) - mean(x, w)) / deviation(x, w) for x in (h, m))
    return z_m - z_h


def prmse(ratings: Array, m: Array, w: Array) -> Array:
    """`ratings` has a column for each rater, with NaN where that rater gave no score."""
    count, h = np.isfinite(ratings).sum(1), np.nanmean(ratings, axis=1)
    n, total = w.sum(-1), (w * count).sum(-1)
    error = ratio((w * np.nansum((ratings - h[:, None]) ** 2, axis=1)).sum(-1), total - n)
    between = variance(h, w * count) * total
    true_variance = ratio(between - (n - 1) * error, total - ratio((w * count**2).sum(-1), total))
    true_mse = ratio((w * count * (h - m) ** 2).sum(-1) - n * error, total)
    return 1 - ratio(true_mse, true_variance)


def precision(h: Array, m: Array, w: Array, level: int) -> Array:
    return mean(h == level, w * (m == level))


def recall(h: Array, m: Array, w: Array, level: int) -> Array:
    return mean(m == level, w * (h == level))


def f1(h: Array, m: Array, w: Array, level: int) -> Array:
    return ratio(2 * mean((h == level) & (m == level), w), mean(h == level, w) + mean(m == level, w))


def effective_size(w: Array) -> float:
    """Kish's: the number of equally weighted rows that would be as informative as these."""
    return float(w.sum() ** 2 / (w**2).sum()) if w.any() else 0.0


def agreement(h: Array, m: Array, ordered: bool) -> float:
    """The headline figure, over the responses that have a label: QWK, or kappa where levels have no order."""
    known = np.isfinite(h)
    return float((qwk if ordered else kappa)(h[known], m[known], np.ones(known.sum())))
