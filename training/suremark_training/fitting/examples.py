"""The rows that a model is fitted on, and the ways in which every kind of fitting draws on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from suremark.inputs import ModelInput
from suremark_training.fitting.loss import Scale

BUCKET_JITTER = 0.3
WARM_UP = 0.1

Blends = Sequence[tuple[int, int, float]]  # points between two inputs' features: (one, other, share of the other)


@dataclass(frozen=True)
class Examples:
    inputs: Sequence[ModelInput]
    labels: Tensor  # (inputs and then blends, traits, 2 raters); see RubricLoss
    scales: Sequence[Scale]
    students: Sequence[int]  # whose each real response is; those come first in `inputs`, and synthetic ones follow
    blends: Blends = field(default_factory=list)  # they train the heads alone

    @property
    def levels(self) -> int:
        return sum(scale.size for scale in self.scales)


def blend(features: Tensor, blends: Blends) -> Tensor:
    shares = torch.tensor([share for _, _, share in blends])[:, None]
    return features[[one for one, _, _ in blends]].lerp(features[[other for _, other, _ in blends]], shares)


def epoch(lengths: Sequence[int], size: int, blends: int) -> list[tuple[Tensor, Tensor]]:
    """Each step's rows, which are of roughly equal length and so waste little on padding, and its blends."""
    batches = (torch.tensor(lengths) * (1 + BUCKET_JITTER * torch.rand(len(lengths)))).argsort().split(size)
    blended = torch.randperm(blends).tensor_split(len(batches))
    return [(batches[number], own) for number, own in zip(torch.randperm(len(batches)), blended, strict=True)]


def rise_and_fall(optimizer: torch.optim.Optimizer, steps: int) -> torch.optim.lr_scheduler.LRScheduler:
    return torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(1, (step + 1) / (WARM_UP * steps), (1 - step / steps) / (1 - WARM_UP))
    )
