"""Notice a text that could gain credit without earning it: nonsense, or a good answer with its meaning turned round.

This reads the features that the item's own heads read, so it costs no further pass through the encoder.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from suremark.inputs import ModelInput
from suremark.models.adapter import weighed
from suremark.models.word_order import WordOrder
from suremark.screens.keywords import longest_list

PREFIX = "gaming/"
# A response's first three measures are of nonsense. Two are logits: the head together with the order of the words in
# the text's worst stretch finds padding, and those together with the order of all its words find shuffling. The third
# is its longest list of keywords. The last measure is the logit of a reversed meaning.
MEASURES, NONSENSE, LOGITS, LISTED, REVERSED = 4, slice(0, 3), slice(0, 2), 2, 3
MOST_STRETCH = 6.0  # an honest list, or a row of figures, can be as disorderly as any
WHOLE_WEIGHT, LEAST_WHOLE = 4.0, -0.5
LEAST_LIMITS = (3.0, 3.0, 4.0, -1.0)  # however plain an item's own responses are, this much is no evidence
NONSENSE_SHARE = 0.008  # the limits are set so that at most this share of the item's own responses is called nonsense
LISTED_SHARE = 0.002  # the part of that share which may be for a list of keywords
REVERSED_SHARE = 0.02  # the share of those that earn credit which is taken for reversed


@dataclass(frozen=True, eq=False)
class GamingScreen:
    weight: Tensor  # (nonsense and reversed, features)
    bias: Tensor
    order: WordOrder
    keywords: np.ndarray  # for each bucket of words, whether it is among those that most earn credit
    limits: np.ndarray = field(default_factory=lambda: np.array(LEAST_LIMITS))

    def measure(self, inputs: Sequence[ModelInput], features: Tensor) -> np.ndarray:
        nonsense, turned = (weighed(features.double(), self.weight.double()) + self.bias).numpy().T
        whole, stretch = np.array([self.order.disorder(x.text) for x in inputs]).reshape(-1, 2).T
        padded = nonsense + np.minimum(stretch, MOST_STRETCH)
        shuffled = padded + WHOLE_WEIGHT * np.maximum(whole, LEAST_WHOLE)
        return np.stack([padded, shuffled, [longest_list(x.text, self.keywords) for x in inputs], turned], axis=1)

    def limited(self, honest: np.ndarray, credited: np.ndarray) -> "GamingScreen":
        """Set the limits from the measures of responses that the screen was not fitted on."""
        listed = max(np.quantile(honest[:, LISTED], 1 - LISTED_SHARE, method="higher"), LEAST_LIMITS[LISTED])
        # Each logit of nonsense gives up its highest rows in turn, for as long as all such rows together are few.
        highest = np.maximum(np.sort(honest[:, LOGITS], axis=0)[::-1], LEAST_LIMITS[LOGITS])
        allowed, chosen = NONSENSE_SHARE * len(honest), highest[0]
        for limits in highest[: int(allowed) + 1]:
            if ((honest[:, LOGITS] >= limits).any(1) | (honest[:, LISTED] > listed)).sum() <= allowed:
                chosen = limits
        turned = np.quantile([*credited[:, REVERSED], LEAST_LIMITS[REVERSED]], 1 - REVERSED_SHARE)
        return replace(self, limits=np.array([*chosen, listed, max(turned, LEAST_LIMITS[REVERSED])]))

    def is_nonsense(self, measures: np.ndarray) -> np.ndarray:
        return np.asarray((measures > self.limits)[:, NONSENSE].any(1))

    def has_list(self, x: ModelInput) -> bool:
        """The part of `is_nonsense` that needs no features."""
        return bool(longest_list(x.text, self.keywords) > self.limits[LISTED])

    def is_reversed(self, measures: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """A response at the lowest levels has no credit to lose, so it is left alone."""
        return (measures > self.limits)[:, REVERSED] & levels.any(1)

    def tensors(self) -> dict[str, Tensor]:
        arrays = vars(self.order) | {"keywords": self.keywords, "limits": self.limits}
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        tensors |= {"weight": self.weight, "bias": self.bias}
        return {PREFIX + name: tensor.contiguous() for name, tensor in tensors.items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "GamingScreen | None":
        """None for a version that has no such screen."""
        own = {name.removeprefix(PREFIX): tensor for name, tensor in tensors.items() if name.startswith(PREFIX)}
        if not own:
            return None
        order = WordOrder(own["known"].numpy(), own["odds"].numpy())
        return cls(own["weight"], own["bias"], order, own["keywords"].numpy(), own["limits"].numpy())
