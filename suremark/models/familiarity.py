"""How unlike an item's training responses a response is, by summary statistics alone.

There are two measures. Distance is how far the backbone's gist of the response lies from theirs. Surprise, for text,
is how rare its words are among them. Their sum, each in units of its own spread, is held to a limit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from suremark.models.backbone import Backbone
from suremark.models.ngrams import BUCKETS, word_buckets

PREFIX = "familiarity/"
MOST_DIRECTIONS = 32
RESPONSES_PER_DIRECTION = 8  # with as many directions as responses, the statistics would spell the responses out
LEAST_USES = 3  # a word that fewer responses use, such as a name, leaves no trace
UNFAMILIAR_SHARE = 0.015  # of the item's own responses
UNSURPRISING_SHARE = 0.85  # these are familiar without their gist, which for a text costs a second forward pass


@dataclass(frozen=True)
class Familiarity:
    mean: Tensor
    scale: Tensor
    directions: Tensor  # the principal directions of the standardised gists, one a row
    variances: Tensor  # along each of them, and last, along any other
    rarity: Tensor  # of each bucket of words, less that of a typical word; empty for drawings
    limits: Tensor  # the weights of surprise and distance, the least surprise worth a look, and the limit of the sum

    @classmethod
    def summarise(cls, backbone: Backbone, inputs: Sequence[Any], features: Tensor) -> "Familiarity":
        """Everything is familiar to the result until `limited` is called."""
        gists = backbone.gist(inputs, features)
        mean, scale = gists.mean(0), gists.std(0) + 1e-4
        standard = (gists - mean) / scale
        count = min(MOST_DIRECTIONS, len(gists) // RESPONSES_PER_DIRECTION, len(mean) // 2)
        values, vectors = (part.flip(-1) for part in torch.linalg.eigh(standard.T @ standard / len(gists)))
        variances = torch.cat([values[:count], values[count:].mean()[None]]).clamp(min=1e-4)
        rarity = _rarity([x.text for x in inputs]) if hasattr(inputs[0], "text") else torch.zeros(0)
        return cls(mean, scale, vectors[:, :count].T, variances, rarity, torch.tensor([0, 0, 0, torch.inf]))

    def measure(self, backbone: Backbone, inputs: Sequence[Any], features: Tensor) -> np.ndarray:
        """Each response's surprise and distance."""
        return np.column_stack([self._surprise(inputs), self._distance(backbone.gist(inputs, features))])

    def limited(self, held_out: np.ndarray) -> "Familiarity":
        """Set the limits from the measures of responses that the statistics were not taken from."""
        spread = held_out.std(0)
        weights = 1 / np.where(spread > 0, spread, np.inf)
        least = np.quantile(held_out[:, 0], UNSURPRISING_SHARE, method="lower")
        sums = held_out @ weights
        limit = np.quantile(np.where(held_out[:, 0] >= least, sums, sums.min()), 1 - UNFAMILIAR_SHARE)
        return replace(self, limits=torch.tensor([*weights, least, limit]))

    def is_far(self, measures: np.ndarray) -> np.ndarray:
        *weights, least, limit = self.limits.tolist()
        return (measures[:, 0] >= least) & (measures @ weights > limit)

    def tensors(self) -> dict[str, Tensor]:
        return {PREFIX + name: tensor.contiguous() for name, tensor in vars(self).items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "Familiarity":
        return cls(**{name.removeprefix(PREFIX): t for name, t in tensors.items() if name.startswith(PREFIX)})

    def _distance(self, gists: Tensor) -> np.ndarray:
        """The logarithm of the squared Mahalanobis distance."""
        standard = (gists.double() - self.mean) / self.scale
        along = (standard @ self.directions.double().T).square()
        squares = torch.cat([along, (standard.square().sum(1) - along.sum(1))[:, None]], dim=1)
        return (squares / self.variances).sum(1).clamp(min=1e-9).log().numpy()

    def _surprise(self, inputs: Sequence[Any]) -> np.ndarray:
        """Over the square root of the length: one odd word says little, and many say more."""
        if not len(self.rarity):
            return np.zeros(len(inputs))
        rarity = self.rarity.double().numpy()
        bags = (word_buckets(passage.text) for passage in inputs)
        return np.array([rarity[bag].sum() / max(1, len(bag)) ** 0.5 for bag in bags])


def familiar(backbone: Backbone, judges: Sequence[Familiarity], inputs: Sequence[Any], features: Tensor) -> np.ndarray:
    """The opposite of `judges[i].is_far` for `inputs[i]`. It takes only the gists that it needs, all in one batch."""
    owners, measures = np.array(list(map(id, judges))), np.zeros((len(inputs), 2))
    parts = [(judge, np.flatnonzero(owners == key)) for key, judge in {id(judge): judge for judge in judges}.items()]
    doubtful = np.zeros(len(inputs), bool)
    for judge, rows in parts:
        measures[rows, 0] = judge._surprise([inputs[row] for row in rows.tolist()])
        doubtful[rows] = measures[rows, 0] >= judge.limits[2].item()
    gists = backbone.gist([inputs[row] for row in np.flatnonzero(doubtful).tolist()], features[doubtful])
    known = np.ones(len(inputs), bool)
    for judge, rows in parts:
        measures[rows[doubtful[rows]], 1] = judge._distance(gists[owners[doubtful] == id(judge)])
        known[rows] = ~judge.is_far(measures[rows])
    return known


def _rarity(texts: Sequence[str]) -> Tensor:
    used = np.array([bucket for text in texts for bucket in word_buckets(text)], int)
    counts = np.bincount(used, minlength=BUCKETS)
    rarity = -np.log(np.where(counts < LEAST_USES, 1, counts))
    return torch.tensor(rarity - (rarity[used].mean() if len(used) else 0)).float()
