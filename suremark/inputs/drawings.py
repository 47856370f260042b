"""Turn an image file into the page that the model sees. Training, local scoring and the service all use this."""

import io
import warnings
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageChops, ImageOps, UnidentifiedImageError

from suremark.errors import ResponseError
from suremark.limits import MAX_IMAGE_PIXELS, check_image_bytes

FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "GIF", "BMP")
WHITE = (255, 255, 255)
LIGHT_PAPER = 160  # paper at least this bright in every channel is taken to be white
FLAT = 2  # of 255: the most that rounding can vary an untouched canvas
CLEAR_INK = 48  # of 255: a mark that differs this much from the paper is not faint
LEAST_INK = 0.002  # of the page: with fewer clear marks than this, it is nearly blank

# The pixel limit below is stricter than the one that Pillow warns about.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Page:
    pixels: np.ndarray  # uint8, (size, size, 3): the whole drawing, centred on its own paper
    paper: np.ndarray  # uint8, (3,)


def decode(data: bytes) -> Image.Image:
    """The image upright and at full resolution, as RGB or RGBA. The format is told by content."""
    check_image_bytes(len(data))
    too_large = ResponseError("too_large", f"the image has more than {MAX_IMAGE_PIXELS // 10**6} megapixels")
    try:
        file = Image.open(io.BytesIO(data), formats=FORMATS)
        if file.width * file.height > MAX_IMAGE_PIXELS:
            raise too_large
        # A phone's MPO file is one JPEG with previews or depth maps attached.
        if getattr(file, "is_animated", False) and file.format != "MPO":
            raise ResponseError("unreadable", "the image has several pages or frames; send one")
        return _eight_bit(ImageOps.exif_transpose(file))
    except ResponseError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise ResponseError("unreadable", f"the file is not an image in {', '.join(FORMATS)} format") from None
    except Exception:  # Pillow's decoders raise many types, and their messages can quote the file
        raise ResponseError("unreadable", "the image file is damaged or cut off") from None


def to_page(image: Image.Image, size: int) -> Page:
    """Fit the whole image on a square page without stretching it, and whiten off-white paper."""
    ratio = size / max(image.size)
    width, height = (max(1, round(side * ratio)) for side in image.size)
    small = np.asarray(_on_white(image).resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3))
    # Not the median: a drawing may colour in most of its page.
    paper = np.percentile(small[::4, ::4].reshape(-1, 3), 90, axis=0, method="nearest")
    if LIGHT_PAPER <= paper.min() < 255:
        small = np.minimum(small * (255 / paper) + 0.5, 255).astype(np.uint8)
        paper = np.array(WHITE, np.uint8)
    pixels = np.full((size, size, 3), paper)
    top, left = (size - height) // 2, (size - width) // 2
    pixels[top : top + height, left : left + width] = small
    return Page(pixels, paper)


def is_blank(image: Image.Image, starter: Image.Image | None = None) -> bool:
    """Whether not one pixel, at full resolution, differs from an empty canvas or from the starter image."""
    shown = _on_white(image)
    if starter is not None and starter.size == image.size:
        change = ImageChops.difference(shown, _on_white(starter))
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


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # convert() would clip these to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ResponseError("unreadable", "the image has 32-bit samples, whose range is unknown; save it as 8-bit")
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode == "RGB":
        return image
    canvas = Image.new("RGB", image.size, WHITE)
    canvas.paste(image, mask=image)
    return canvas


def _ranges(image: Image.Image) -> list[tuple[int, int]]:
    return list(image.getextrema())  # type: ignore[arg-type]  # several bands give a pair each
