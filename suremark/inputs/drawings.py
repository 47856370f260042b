"""Turn an image file into the page that the model sees. Training, local scoring and the service all use this."""

import hashlib
import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from suremark.errors import ResponseError
from suremark.limits import TOO_MANY_PIXELS, check_image_bytes, check_image_size
from suremark.results import Reason

FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "GIF", "BMP", "HEIF")
WHITE = (255, 255, 255)
LIGHT_PAPER = 160  # paper at least this bright in every channel is taken to be white
FAINTEST_INK = 12  # of 255: nothing that differs more from the paper is trimmed away
WIDE = 2  # a canvas with a longer aspect than this has its empty ends trimmed
MOST_AVERAGED = 2.75  # shrinking averages at most this many pixels across, so a line one pixel wide stays clear

pillow_heif.register_heif_opener()
# The pixel limit below is stricter than the one that Pillow warns about.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL")  # about damaged metadata, which they can quote


@dataclass(frozen=True)
class Page:
    pixels: np.ndarray  # uint8, (size, size, 3): the whole drawing, centred on its own paper
    paper: np.ndarray  # uint8, (3,)

    text = ""
    length = 1  # all pages are of one size

    @property
    def identity(self) -> str:
        return hashlib.sha256(self.pixels.tobytes()).hexdigest()


def decode(data: bytes) -> Image.Image:
    """The image upright and at full resolution, as RGB or RGBA. The format is told by content."""
    with _opened(data) as file:
        # A phone's MPO file is one JPEG with previews or depth maps attached.
        if getattr(file, "is_animated", False) and file.format != "MPO":
            raise ResponseError(Reason.UNREADABLE, "the image has several pages or frames; send one")
        return _eight_bit(ImageOps.exif_transpose(file))


def pixels_in(data: bytes) -> int:
    """How many pixels `decode` would hold, from the file's header alone."""
    try:
        with _opened(data) as file:
            return file.width * file.height
    except ResponseError:
        return 0


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    check_image_bytes(len(data))
    try:
        file = Image.open(io.BytesIO(data), formats=FORMATS)
        check_image_size(*file.size)
        yield file
    except ResponseError:
        raise
    except Image.DecompressionBombError:
        raise ResponseError(Reason.TOO_LARGE, TOO_MANY_PIXELS) from None
    except UnidentifiedImageError:
        raise ResponseError(Reason.UNREADABLE, _what_it_is(data)) from None
    except Exception:  # Pillow's decoders raise many types, and their messages can quote the file
        raise ResponseError(Reason.UNREADABLE, "the image file is damaged or cut off") from None


def to_page(image: Image.Image, size: int, trim: bool = True) -> Page:
    """Fit the whole drawing on a square page without stretching it, and whiten off-white paper."""
    image = on_white(image)
    if trim and max(image.size) > WIDE * min(image.size):
        image = _trimmed(image)
    ratio = size / max(image.size)
    width, height = (max(1, round(side * ratio)) for side in image.size)
    block = math.ceil(1 / (ratio * MOST_AVERAGED))
    box = (0, 0, image.width / block, image.height / block)
    small = np.asarray(_shrunk_keeping_ink(image, block).resize((width, height), Image.Resampling.BILINEAR, box))
    paper = _paper(small[::4, ::4])
    if LIGHT_PAPER <= paper.min() < 255:
        small = np.minimum(small * (255 / paper) + 0.5, 255).astype(np.uint8)
        paper = np.array(WHITE, np.uint8)
    pixels = np.full((size, size, 3), paper)
    top, left = (size - height) // 2, (size - width) // 2
    pixels[top : top + height, left : left + width] = small
    return Page(pixels, paper)


def _paper(sample: np.ndarray) -> np.ndarray:
    """The paper's colour. It is a high percentile and not the median, since a drawing may colour in most of a page."""
    return np.percentile(sample.reshape(-1, 3), 90, axis=0, method="nearest")


def _sample(image: Image.Image) -> np.ndarray:
    return np.asarray(image.resize((64, 64), Image.Resampling.NEAREST))


def _shrunk_keeping_ink(image: Image.Image, block: int) -> Image.Image:
    """One pixel for each square block: its darkest, or on dark paper its lightest. A mean would lose a thin line."""
    if block == 1:
        return image
    choose, pixels = np.minimum if _paper(_sample(image)).mean() >= 128 else np.maximum, np.asarray(image)
    for _ in range(2):
        chosen = pixels[::block].copy()
        for offset in range(1, min(block, len(pixels))):
            rows = pixels[offset::block]
            choose(chosen[: len(rows)], rows, out=chosen[: len(rows)])
        pixels = np.ascontiguousarray(chosen.swapaxes(0, 1))
    return Image.fromarray(pixels)


def _trimmed(image: Image.Image) -> Image.Image:
    """Cut the empty ends off a very wide or tall canvas, down to a square at the least."""
    paper = _paper(_sample(image)).tolist()
    marks = image.point([255 * (abs(value - ground) > FAINTEST_INK) for ground in paper for value in range(256)])
    axis, long, short = int(image.height > image.width), max(image.size), min(image.size)
    start, stop = (marks.getbbox() or (0, 0, short, short))[axis::2]
    length = max(short, stop - start)
    # Where the canvas was extended from a square, at either end or both, this finds that square.
    starts = ((long - length) // 2, 0, long - length, (start + stop - length) // 2)
    first = next(at for at in starts if at <= start and stop <= at + length)
    return image.crop((0, first, short, first + length) if axis else (first, 0, first + length, short))


def _what_it_is(data: bytes) -> str:
    for sign, name in ((b"%PDF", "a PDF"), (b"<svg", "an SVG drawing")):
        if sign in data[:1024]:
            return f"the file is {name}; export it as PNG or JPEG"
    return "the file is not an image in PNG, JPEG, WebP, TIFF, GIF, BMP or HEIC format, or is cut off"


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # convert() would clip these to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ResponseError(Reason.UNREADABLE, "the image has 32-bit samples, whose range is unknown; save it as 8-bit")
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def on_white(image: Image.Image) -> Image.Image:
    if image.mode == "RGB":
        return image
    canvas = Image.new("RGB", image.size, WHITE)
    canvas.paste(image, mask=image)
    return canvas
