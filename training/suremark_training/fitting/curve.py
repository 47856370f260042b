"""An item's learning curve: what the second half of its labels bought."""

from collections.abc import Sequence

import numpy as np

from suremark.store.manifest import LearningCurve
from suremark_training.fitting.loss import Scale
from suremark_training.validation import statistics as st
from suremark_training.validation.bootstrap import Bootstrap, interval


def half_of(rows: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """The rows of half of the students."""
    students = np.random.default_rng(seed).permutation(np.unique(groups[rows]))
    return rows[np.isin(groups[rows], students[::2])]


def learning_curve(
    sizes: Sequence[float],
    engines: Sequence[np.ndarray],
    human: np.ndarray,
    groups: np.ndarray,
    scales: Sequence[Scale],
) -> LearningCurve:
    """`engines` are the levels that models fitted on `sizes` rows gave to the same held-out responses."""
    bootstrap, by_trait = Bootstrap(groups), []
    for t, scale in enumerate(scales):
        cells = (human[:, t] * scale.size + engine[:, t] for engine in engines)
        tables = bootstrap.totals(cells, np.ones(len(groups)), scale.size**2)
        by_trait.append(
            (st.qwk if scale.ordered else st.kappa)(*np.divmod(np.arange(scale.size**2), scale.size), tables)
        )
    half, whole = np.nan_to_num(by_trait).mean(0).T
    return LearningCurve(
        rows=[round(size) for size in sizes],
        statistic="QWK" if any(scale.ordered and scale.size > 2 for scale in scales) else "kappa",
        agreement=[half[0], whole[0]],
        gain_interval=interval(whole - half) or [],
    )
