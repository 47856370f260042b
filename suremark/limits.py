"""The stated limits on input."""

from suremark.errors import ResponseError
from suremark.results import Reason

MAX_IMAGE_BYTES = 25 * 2**20
MAX_IMAGE_PIXELS = 64 * 10**6
MAX_TEXT_CHARACTERS = 20_000
MAX_BATCH_RESPONSES = 10_000
MAX_BATCH_BYTES = 128 * 2**20


def check_image_bytes(size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise ResponseError(Reason.TOO_LARGE, f"the image file is larger than {MAX_IMAGE_BYTES // 2**20} MB")


def check_text_length(length: int) -> None:
    if length > MAX_TEXT_CHARACTERS:
        raise ResponseError(Reason.TOO_LARGE, f"the text is longer than {MAX_TEXT_CHARACTERS:,} characters")
