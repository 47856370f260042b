"""SMOTE: points between a rare response and one of its nearest rare neighbours, in the encoder's feature space."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from suremark_training.augmentation.remedy import Need, Synthetic

NEIGHBOURS = 5


def smote(need: Need, rng: np.random.Generator) -> list[Synthetic]:
    """Rows name their parents and not a point, so that the point can follow the features as the encoder trains."""
    rare = need.rare
    if len(rare) < 2:
        return []
    index = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(rare) - 1))
    neighbours = index.fit(need.embed([need.texts[row] for row in rare])).kneighbors(return_distance=False)
    starts = rng.integers(len(rare), size=need.shortfall())
    return [need.row("smote", (rare[k], rare[rng.choice(neighbours[k])]), mix=round(rng.random(), 4)) for k in starts]
