"""SMOTE: points between a rare response and one of its nearest rare neighbours, in the encoder's feature space."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from suremark_training.augmentation.remedy import RareLevel, Synthetic

NEIGHBOURS = 5


def smote(rare: RareLevel, rng: np.random.Generator) -> list[Synthetic]:
    """Rows name their parents and not a point, so that the point can follow the features as the encoder trains."""
    rows = rare.rows
    if len(rows) < 2:
        return []
    index = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(rows) - 1))
    neighbours = index.fit(rare.embed([rare.texts[row] for row in rows])).kneighbors(return_distance=False)
    starts = rng.integers(len(rows), size=rare.shortfall())
    return [
        rare.synthetic("smote", (rows[k], rows[rng.choice(neighbours[k])]), mix=round(rng.random(), 4)) for k in starts
    ]
