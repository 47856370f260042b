"""What is settled about a response before any model sees it, and the result that it ends in."""

import hashlib
from dataclasses import dataclass

from suremark.errors import SuremarkError
from suremark.limits import MAX_IMAGE_BYTES
from suremark.results import Response, Result
from suremark.scoring.decision import Screens, decide
from suremark.screens.alerts import needs_a_reader
from suremark.store import Manifest


@dataclass(frozen=True)
class Intake:
    """The fields of a result that stay, whatever happens to its response."""

    id: str
    item: str
    version: int | None
    sha256: str
    alert: bool
    read_behind: bool

    @classmethod
    def of(cls, response: Response, manifest: Manifest | None) -> "Intake":
        """Without a manifest, as for an unknown item, the default alert phrases still apply."""
        phrases, rate = (manifest.policy.alerts, manifest.policy.read_behind) if manifest else ([], 0)
        return cls(
            id=response.id,
            item=response.item,
            version=manifest.version if manifest else None,
            sha256=response_sha256(response),
            alert=needs_a_reader(response.text or "", phrases),
            read_behind=in_read_behind(response.item, response.id, rate),
        )

    def failed(self, error: SuremarkError) -> Result:
        decision, reason = decide(Screens(self.alert, error.reason), None, None)
        return Result(**vars(self), decision=decision, reason=reason, detail=str(error))


def in_read_behind(item: str, response_id: str, rate: float) -> bool:
    """A draw that depends only on the item and the id, so it is the same in every run and every version."""
    digest = hashlib.sha256(f"{item}\0{response_id}".encode()).digest()
    return int.from_bytes(digest[:8]) < rate * 2**64


def response_sha256(response: Response) -> str:
    if response.text is not None:
        return hashlib.sha256(response.text.encode()).hexdigest()
    if response.image is not None and len(response.image) <= MAX_IMAGE_BYTES:  # a larger one is never read whole
        return hashlib.sha256(response.image).hexdigest()
    return ""
