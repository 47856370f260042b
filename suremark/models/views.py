"""Perturbed views of a page: small turns, shifts and shrinks. None flips, stretches or loses ink."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

MAX_TURN = math.radians(6)
MAX_SHRINK = 0.12
TRAINING_STRENGTH = 1.5


def fixed_views(indices: Sequence[int]) -> Tensor:
    """Transforms for scoring. View 0 is the page itself; a Halton sequence makes any prefix cover the range."""
    points = [[_halton(i + 1, base) for base in (2, 3, 5, 7)] if i else [0.5, 0, 0.5, 0.5] for i in indices]
    return _transforms(torch.tensor(points), strength=1)


def random_views(count: int) -> Tensor:
    """Transforms for training, over a wider range than that of scoring."""
    return _transforms(torch.rand(count, 4), TRAINING_STRENGTH)


def render(ink: Tensor, transforms: Tensor) -> Tensor:
    """Apply one transform to each page. `ink` is the difference from the paper, so zero fills the margins."""
    grid = F.affine_grid(transforms.to(ink.device), list(ink.shape), align_corners=False)
    return F.grid_sample(ink, grid, align_corners=False)


def _transforms(points: Tensor, strength: float) -> Tensor:
    """Map points of the unit hypercube (turn, shrink, x, y) to matrices from view to page coordinates."""
    angle = (2 * points[:, 0] - 1) * MAX_TURN * strength
    cos, sin = angle.cos(), angle.sin()
    slack = points[:, 1] * MAX_SHRINK * strength
    scale = (1 - slack) / (cos + sin.abs())  # the turned page's corners stay inside the view
    shift = (2 * points[:, 2:] - 1) * slack[:, None]
    inverse = torch.stack([cos, sin, -sin, cos], dim=1).view(-1, 2, 2) / scale[:, None, None]
    return torch.cat([inverse, -inverse @ shift[:, :, None]], dim=2)


def _halton(index: int, base: int) -> float:
    value, weight = 0.0, 1.0
    while index:
        index, digit = divmod(index, base)
        weight /= base
        value += digit * weight
    return value
