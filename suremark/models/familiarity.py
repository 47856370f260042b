"""How far a response lies from an item's training responses, by summary statistics of their features."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

PREFIX = "familiarity/"
MOST_DIRECTIONS = 64
RESPONSES_PER_DIRECTION = 8  # with as many directions as responses, the statistics would spell the responses out


@dataclass(frozen=True)
class Familiarity:
    mean: Tensor
    scale: Tensor
    directions: Tensor  # the principal directions of the training responses, one a row
    limit: Tensor

    @classmethod
    def summarise(cls, features: Tensor) -> "Familiarity":
        mean, scale = features.mean(0), features.std(0) + 1e-3
        count = min(MOST_DIRECTIONS, len(features) // RESPONSES_PER_DIRECTION)
        directions = torch.linalg.svd((features - mean) / scale, full_matrices=False).Vh[:count]
        return cls(mean, scale, directions, torch.tensor(torch.inf))

    def distances(self, features: Tensor) -> np.ndarray:
        """The size of what the training responses' own directions cannot account for."""
        standard = (features.double() - self.mean) / self.scale
        directions = self.directions.double()
        return (standard - standard @ directions.T @ directions).square().mean(1).sqrt().numpy()

    def knows(self, features: Tensor) -> np.ndarray:
        return self.distances(features) <= self.limit.item()

    def tensors(self) -> dict[str, Tensor]:
        return {PREFIX + name: tensor.contiguous() for name, tensor in vars(self).items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "Familiarity":
        return cls(**{name.removeprefix(PREFIX): t for name, t in tensors.items() if name.startswith(PREFIX)})
