"""Detectors: small units that each look at every token of a text for one idea.

Pooled states are a blur of the whole answer. A detector is applied before pooling, so one phrase can set it off.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from suremark.models.runtime import Runtime

# A `weight` of (detectors, the width of a state), and a `bias`.
Detectors = Mapping[str, Tensor]


def padded(states: Sequence[Tensor], runtime: Runtime) -> tuple[Tensor, Tensor]:
    """Several texts' states as one tensor on the device, and which of its tokens are real."""
    stacked = torch.nn.utils.rnn.pad_sequence(list(states), batch_first=True)
    real = torch.arange(stacked.shape[1]) < torch.tensor([len(own) for own in states])[:, None]
    return runtime.put(stacked).float(), runtime.put(real)


def pooled(states: Tensor, real: Tensor) -> Tensor:
    """From (texts, tokens, width) to (texts, 2, width).

    The mean says what an answer is about; the maximum keeps an idea that a long answer mentions once.
    """
    mask = real[:, :, None]
    return torch.stack([(states * mask).sum(1) / mask.sum(1), states.masked_fill(~mask, -torch.inf).amax(1)], dim=1)


def normalised(states: Tensor) -> Tensor:
    return states * (states.square().mean(-1, keepdim=True) + 1e-6).rsqrt()


def detected(normal: Tensor, real: Tensor, detectors: Detectors) -> Tensor:
    """Each detector's mean and maximum over `normalised` states, in turn, so that more detectors only add columns."""
    return pooled(F.gelu(F.linear(normal, detectors["weight"], detectors["bias"])), real).mT.flatten(1)


def text_features(states: Tensor, real: Tensor, detectors: Detectors) -> Tensor:
    plain = pooled(states, real).flatten(1)
    return torch.cat([plain, detected(normalised(states), real, detectors)], dim=1) if detectors else plain


def joined(first: Detectors, second: Detectors) -> Detectors:
    return {name: torch.cat([first[name], tensor]) for name, tensor in second.items()} if first else second
