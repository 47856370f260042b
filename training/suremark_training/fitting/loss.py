"""The training loss, over all of an item's traits."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Scale:
    """One trait, as fitting sees it."""

    size: int
    ordered: bool
    weighted: bool = True  # whether rare levels count for more


class RubricLoss(nn.Module):
    """Cross-entropy, plus the squared error of the expected level where levels are ordered.

    `labels` is (rows, traits, 2 raters), with NaN for a label that is missing, which then counts for nothing. The
    second rater is predicted from the same logits plus a learned leniency: an equally strict one acts as a soft
    label, and a more lenient one teaches the order of responses without moving the scale.
    """

    def __init__(self, labels: Tensor, scales: Sequence[Scale], ordinal: float) -> None:
        super().__init__()
        self._scales, self._ordinal = scales, ordinal
        self.leniency = nn.Parameter(torch.zeros(sum(scale.size for scale in scales)))
        self._levels = labels.nan_to_num().long()
        self._weights = labels.isfinite().float()
        for t, scale in enumerate(scales):
            weights = self._weights[:, t]
            if scale.weighted:
                counts = torch.bincount(self._levels[:, t, 0], weights[:, 0], scale.size).clamp(min=1)
                weights *= counts[self._levels[:, t, :1]] ** -0.5
            weights *= len(labels) / weights.sum().clamp(min=1e-9) / len(scales)

    def forward(self, logits: Tensor, rows: Tensor) -> Tensor:
        """The mean loss of `rows`, whose logits these are."""
        both = torch.stack([logits, logits + self.leniency], dim=1)
        total = logits.new_zeros(())
        for t, (scale, part) in enumerate(
            zip(self._scales, both.split([s.size for s in self._scales], -1), strict=True)
        ):
            levels, log_p = self._levels[rows, t], part.log_softmax(-1)
            loss = -log_p.gather(-1, levels[..., None])[..., 0]
            if scale.ordered and scale.size > 2:
                loss = loss + self._ordinal * (log_p.exp() @ torch.arange(float(scale.size)) - levels) ** 2
            total = total + (loss * self._weights[rows, t]).sum()
        return total / max(1, len(rows))


class TrickLoss(nn.Module):
    """Binary cross-entropy, summed over a row's suspicions. A target that is NaN counts for nothing."""

    def __init__(self, targets: Tensor) -> None:
        super().__init__()
        self._targets, self._known = targets.nan_to_num(), targets.isfinite().float()

    def forward(self, logits: Tensor, rows: Tensor) -> Tensor:
        losses = nn.functional.binary_cross_entropy_with_logits(logits, self._targets[rows], reduction="none")
        return (losses * self._known[rows]).sum(1).mean()
