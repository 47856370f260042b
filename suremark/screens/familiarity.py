"""How unlike an item's training responses a response is, judged from summary statistics alone.

There are two measures. Distance is how far the backbone's embedding of the response lies from theirs. Surprise is how
rare its words are among them, and is zero where there are no words. The two are added, each in units of its own spread,
and a response whose sum is above a limit is unfamiliar.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from suremark.inputs import ModelInput
from suremark.models.adapter import Adapter
from suremark.models.backbone import Backbone
from suremark.models.ngrams import BUCKETS, widely_used, word_buckets

PREFIX = "familiarity/"
MOST_DIRECTIONS = 32
RESPONSES_PER_DIRECTION = 8  # with as many directions as responses, the statistics would spell the responses out
UNFAMILIAR_SHARE = 0.015  # the limit is set so that this share of the item's own responses is unfamiliar
UNSURPRISING_SHARE = 0.85  # these are familiar without their embedding, which under LoRA costs a text a second pass


class Limits(NamedTuple):
    """By default every response is measured in full, and is familiar."""

    surprise_weight: float = 0.0
    distance_weight: float = 0.0
    least_surprise: float = -np.inf  # a response with less is familiar, whatever its distance
    greatest_sum: float = np.inf


@dataclass(frozen=True, eq=False)
class Familiarity:
    mean: Tensor
    scale: Tensor
    directions: Tensor  # the principal directions of the standardised embeddings, one a row
    variances: Tensor  # along each of those directions, and last, along any other
    rarity: Tensor  # of each bucket of words, less that of a typical word; empty where responses have no words
    limits: Limits

    @classmethod
    def summarise(cls, inputs: Sequence[ModelInput], embeddings: Tensor, students: Sequence[int]) -> "Familiarity":
        """The statistics of the training responses. Call `limited` to make the result refuse anything."""
        mean, scale = embeddings.mean(0), embeddings.std(0) + 1e-4
        standard = (embeddings - mean) / scale
        count = min(MOST_DIRECTIONS, len(embeddings) // RESPONSES_PER_DIRECTION, len(mean) // 2)
        values, vectors = (part.flip(-1) for part in torch.linalg.eigh(standard.T @ standard / len(embeddings)))
        variances = torch.cat([values[:count], values[count:].mean()[None]]).clamp(min=1e-4)
        return cls(mean, scale, vectors[:, :count].T, variances, _rarity(inputs, students), Limits())

    def limited(self, held_out: np.ndarray) -> "Familiarity":
        """Set the limits from the measures of responses that the statistics were not taken from."""
        spread = held_out.std(0)
        weights = 1 / np.where(spread > 0, spread, np.inf)
        least = np.quantile(held_out[:, 0], UNSURPRISING_SHARE, method="lower")
        sums = held_out @ weights
        greatest = np.quantile(np.where(held_out[:, 0] >= least, sums, sums.min()), 1 - UNFAMILIAR_SHARE)
        return replace(self, limits=Limits(weights[0], weights[1], least, greatest))

    def is_familiar(self, measures: np.ndarray) -> np.ndarray:
        limits = self.limits
        sums = measures @ [limits.surprise_weight, limits.distance_weight]
        return (measures[:, 0] < limits.least_surprise) | (sums <= limits.greatest_sum)

    def distance(self, embeddings: Tensor) -> np.ndarray:
        """The logarithm of the squared Mahalanobis distance."""
        standard = (embeddings.double() - self.mean) / self.scale
        along = (standard @ self.directions.double().T).square()
        squares = torch.cat([along, (standard.square().sum(1) - along.sum(1))[:, None]], dim=1)
        return (squares / self.variances).sum(1).clamp(min=1e-9).log().numpy()

    def surprise(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        """The words' summed rarity over the square root of their number: one odd word counts for little."""
        if not len(self.rarity):
            return np.zeros(len(inputs))
        rarity = self.rarity.double().numpy()
        bags = (word_buckets(x.text) for x in inputs)
        return np.array([rarity[bag].sum() / max(1, len(bag)) ** 0.5 for bag in bags])

    def tensors(self) -> dict[str, Tensor]:
        tensors = vars(self) | {"limits": torch.tensor(self.limits, dtype=torch.float64)}
        return {PREFIX + name: tensor.contiguous() for name, tensor in tensors.items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "Familiarity":
        own = {name.removeprefix(PREFIX): tensor for name, tensor in tensors.items() if name.startswith(PREFIX)}
        limits = Limits(*own.pop("limits").tolist())
        return cls(**own, limits=limits)


def measure(
    backbone: Backbone,
    groups: Sequence[tuple[Familiarity, np.ndarray]],
    inputs: Sequence[ModelInput],
    adapters: Sequence[Adapter],
    features: Tensor,
) -> np.ndarray:
    """Each input's surprise and distance. A group is one item's statistics, with the rows of that item's inputs.

    The distance stays zero where the surprise settles the matter. The other embeddings are taken in one batch.
    """
    measures, doubtful = np.zeros((len(inputs), 2)), np.zeros(len(inputs), bool)
    for familiarity, rows in groups:
        measures[rows, 0] = familiarity.surprise([inputs[row] for row in rows.tolist()])
        doubtful[rows] = measures[rows, 0] >= familiarity.limits.least_surprise
    embedded = np.flatnonzero(doubtful)
    embeddings = backbone.embedding([*compress(inputs, doubtful)], [*compress(adapters, doubtful)], features[embedded])
    for familiarity, rows in groups:
        rows = rows[doubtful[rows]]
        measures[rows, 1] = familiarity.distance(embeddings[np.searchsorted(embedded, rows)])
    return measures


def _rarity(inputs: Sequence[ModelInput], students: Sequence[int]) -> Tensor:
    bags = [word_buckets(x.text) for x in inputs]
    used = np.array([bucket for bag in bags for bucket in bag], int)
    if not len(used):
        return torch.zeros(0)
    rarity = -np.log(np.where(widely_used(bags, students), np.bincount(used, minlength=BUCKETS), 1))
    return torch.tensor(rarity - rarity[used].mean()).float()
