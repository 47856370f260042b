"""Perturbed views of a page: small turns, shifts and shrinks. None flips, stretches or loses ink."""

import math
from collections.abc import Sequence
from functools import cache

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


def render(ink: Tensor, transforms: Tensor, side: int) -> Tensor:
    """One view of each page, as `in_patches`. `ink` is the difference from the paper, so zero fills the margins."""
    points = _pixel_centres(ink.shape[-1], side, ink.device)
    with torch.autocast(ink.device.type, enabled=False):  # bf16 cannot tell one pixel from the next
        grid = (points @ transforms.mT).unflatten(1, (-1, side * side))
    return F.grid_sample(ink, grid, align_corners=False)


def in_patches(pages: Tensor, side: int) -> Tensor:
    """From (pages, channels, height, width) to (pages, channels, patches, pixels of a patch)."""
    return pages.unflatten(3, (-1, side)).unflatten(2, (-1, side)).transpose(3, 4).flatten(4).flatten(2, 3)


@cache
def _pixel_centres(size: int, side: int, device: torch.device) -> Tensor:
    """A row (x, y, 1) for each pixel, patch by patch."""
    along = (2 * torch.arange(size) + 1) / size - 1
    planes = torch.stack([*torch.meshgrid(along, along, indexing="xy"), torch.ones(size, size)])
    return in_patches(planes[None], side)[0].flatten(1).T.contiguous().to(device)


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
