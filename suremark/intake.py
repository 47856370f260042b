"""What is settled about a response before any model sees it, and stays whatever happens next."""

import hashlib

from suremark.alerts import needs_a_reader
from suremark.errors import ResponseError, SuremarkError
from suremark.limits import MAX_IMAGE_BYTES
from suremark.manifest import Manifest
from suremark.results import Response, Result
from suremark.store import NotLive, UnknownItem


def open_result(response: Response, manifest: Manifest | None) -> Result:
    """A result with its identity, safety alert and read-behind mark. It is an error until something decides."""
    result = Result(response.id, response.item, manifest.version if manifest else None)
    if response.text is not None:
        result.alert = needs_a_reader(response.text, manifest.item.alerts if manifest else ())
        result.sha256 = hashlib.sha256(response.text.encode()).hexdigest()
    elif response.image is not None and len(response.image) <= MAX_IMAGE_BYTES:  # a larger one is never read whole
        result.sha256 = hashlib.sha256(response.image).hexdigest()
    if manifest:
        result.read_behind = in_read_behind(response.item, response.id, manifest.item.read_behind)
    return result


def failed(response: Response, manifest: Manifest | None, error: SuremarkError) -> Result:
    result = open_result(response, manifest)
    result.reason, result.detail = _reason(error), str(error)
    return result


def in_read_behind(item: str, response_id: str, rate: float) -> bool:
    """A draw that depends only on the item and the id, so it is the same in every run and every version."""
    digest = hashlib.sha256(f"{item}\0{response_id}".encode()).digest()
    return int.from_bytes(digest[:8]) < rate * 2**64


def _reason(error: SuremarkError) -> str:
    match error:
        case ResponseError():
            return error.reason
        case UnknownItem():
            return "unknown_item"
        case NotLive():
            return "not_live"
    return "model_unavailable"
