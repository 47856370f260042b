"""The stated limits on input."""

from suremark.errors import ResponseError
from suremark.results import Reason

MAX_IMAGE_BYTES = 25 * 2**20
MAX_IMAGE_PIXELS = 64 * 10**6
MAX_IMAGE_SIDE = 2**16 - 1  # as in JPEG; each row costs memory and time, however narrow it is
MAX_TEXT_CHARACTERS = 20_000
MAX_SEARCHED_CHARACTERS = 100_000  # of a text that is too large, for alert phrases
MAX_BATCH_RESPONSES = 10_000
MAX_BATCH_BYTES = 128 * 2**20
TOO_MANY_PIXELS = f"the image has more than {MAX_IMAGE_PIXELS // 10**6} megapixels"


def check_image_bytes(size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise ResponseError(Reason.TOO_LARGE, f"the image file is larger than {MAX_IMAGE_BYTES // 2**20} MB")


def check_image_size(width: int, height: int) -> None:
    if width * height > MAX_IMAGE_PIXELS:
        raise ResponseError(Reason.TOO_LARGE, TOO_MANY_PIXELS)
    if max(width, height) > MAX_IMAGE_SIDE:
        raise ResponseError(Reason.TOO_LARGE, f"the image is more than {MAX_IMAGE_SIDE:,} pixels long")


def check_text_length(length: int) -> None:
    if length > MAX_TEXT_CHARACTERS:
        raise ResponseError(Reason.TOO_LARGE, f"the text is longer than {MAX_TEXT_CHARACTERS:,} characters")
