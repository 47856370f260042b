"""Notice a response with nothing in it, or with too little for the model to see."""

import numpy as np
from PIL import Image, ImageChops

from suremark.inputs.drawings import LIGHT_PAPER, Page, on_white

FLAT = 2  # of 255: the most that rounding can vary an untouched canvas
CLEAR_INK = 48  # of 255: a mark that differs this much from the paper is not faint
LEAST_INK = 0.002  # of the page: with fewer clear marks than this, it is nearly blank
_INVISIBLE = dict.fromkeys([*range(0x20), *range(0x200B, 0x2010), 0x2060, 0xFEFF])


def is_blank_text(text: str) -> bool:
    return not text.translate(_INVISIBLE).strip()


def is_blank(image: Image.Image, starter: Image.Image | None = None) -> bool:
    """Whether not one pixel, at full resolution, differs from an empty canvas or from the starter image."""
    shown = on_white(image)
    if starter is not None and starter.size == image.size:
        change = ImageChops.difference(shown, on_white(starter))
        if all(high <= FLAT for _, high in _ranges(change)):
            return True
    # White ink on a transparent canvas shows only in alpha; a dark or coloured field may be a failed capture.
    alpha = _ranges(image)[3:] if image.mode == "RGBA" else []
    colours = _ranges(shown)
    darkest = [low for low, _ in colours]
    paper_like = min(darkest) >= LIGHT_PAPER and max(darkest) - min(darkest) < CLEAR_INK
    return paper_like and all(high - low <= FLAT for low, high in colours + alpha)


def is_nearly_blank(page: Page, starter: Page | None = None) -> bool:
    """Whether the model would see too few clear marks, beyond the starter image's own."""
    pixels = page.pixels.astype(np.int16)
    grounds = [page.paper] if starter is None else [page.paper, starter.pixels]
    return any((np.abs(pixels - ground) >= CLEAR_INK).any(axis=2).mean() < LEAST_INK for ground in grounds)


def _ranges(image: Image.Image) -> list[tuple[int, int]]:
    return list(image.getextrema())  # type: ignore[arg-type]  # several bands give a pair each
