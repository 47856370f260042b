"""Whether a replica can score: when it starts, and from then on."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from suremark.errors import Damaged, Missing, NotLive, SuremarkError, Unreachable
from suremark.kinds import Kind

if TYPE_CHECKING:
    from suremark.models.runtime import Runtime
    from suremark.scoring.scorer import Scorer


@dataclass
class Loaded:
    """What came of loading the live items of one kind."""

    items: int = 0
    failures: list[SuremarkError] = field(default_factory=list)  # of the store, and of items of this kind
    unreadable: list[SuremarkError] = field(default_factory=list)  # of items whose kind cannot be told

    @property
    def errors(self) -> list[SuremarkError]:
        return self.failures + self.unreadable

    def can_serve(self, whole: bool) -> bool:
        """A new deployment takes over from one that works, so it must be `whole`: it must load all that any could.

        Any other replica is better than none, so one item that does not load keeps out no other.
        """
        if any(isinstance(error, Unreachable) for error in self.errors) or (self.failures and not self.items):
            return False
        return not whole or all(isinstance(error, Damaged | Missing) for error in self.errors)


def load_live(scorer: "Scorer", kind: Kind) -> Loaded:
    loaded = Loaded()
    try:
        items = scorer.store.items()
    except SuremarkError as error:
        return Loaded(failures=[error])
    for item in items:
        errors = loaded.unreadable
        try:
            if (manifest := scorer.store.manifest(item)).item.response_kind is kind:
                errors = loaded.failures
                scorer.load(item, manifest.version, manifest.stamp)
                if not loaded.items:  # libraries that cannot run the models raise here, and the replica never starts
                    scorer.score([replace(kind.specimen(), item=item, version=manifest.version)])
                loaded.items += 1
        except NotLive:
            continue
        except SuremarkError as error:
            errors.append(error)
    return loaded


def check_device(runtime: "Runtime") -> None:
    """After some errors, CUDA fails every operation for as long as the process lives."""
    import torch

    torch.ones(1, device=runtime.device).sum().item()
