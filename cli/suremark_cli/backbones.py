"""`suremark download`."""

from suremark.kinds import KINDS
from suremark.models import hub
from suremark.models.families import hub_reference
from suremark.scoring.loading import backbone_reference
from suremark.screens.safety import ENCODERS
from suremark.store import Store


def download_backbones(names: list[str], location: str | None) -> None:
    references = list(names)
    if location:
        store = Store(location)
        promoted = {(item, entry.version) for item in store.items() for entry in store.history(item)}
        references += [backbone_reference(store.manifest(*version)) for version in sorted(promoted)]
    elif not names:
        references = [hub_reference(kind.family, kind.default_backbone) for kind in KINDS.values()]
    for pretrained in dict.fromkeys(map(hub.fetch, [*references, *ENCODERS])):
        print(pretrained)
