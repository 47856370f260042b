"""Load stored versions so that they can score. Versions with the same backbone share one copy of it."""

import threading
from collections import OrderedDict
from dataclasses import dataclass

import safetensors.torch

from suremark.errors import SuremarkError, Unreachable
from suremark.kinds import Screen, Setting
from suremark.models import hub
from suremark.models.adapter import Adapter
from suremark.models.backbone import Backbone
from suremark.models.families import hub_reference, load_backbone
from suremark.models.runtime import Runtime
from suremark.names import with_revision
from suremark.scoring.confidence import Aggregation
from suremark.scoring.prediction import Predictor
from suremark.screens.familiarity import Familiarity
from suremark.screens.gaming import GamingScreen
from suremark.screens.safety import BUILT_IN, SafetyScreen
from suremark.store import Manifest, Store
from suremark.store.manifest import STARTER, WEIGHTS
from suremark.store.safety import own_screen

LOADED_VERSIONS = 1_000


@dataclass(frozen=True, eq=False)
class Version:
    """A stored version, ready to score."""

    manifest: Manifest
    backbone: Backbone
    screen: Screen
    predictor: Predictor
    safety: SafetyScreen | None  # a version whose responses have words does not load without it


class Loader:
    def __init__(self, store: Store, runtime: Runtime) -> None:
        self._store, self._runtime = store, runtime
        self._backbones: dict[tuple[str, str], Backbone] = {}
        self._loading_backbone = threading.Lock()
        self._safety: SafetyScreen | None = None
        self._loaded: OrderedDict[tuple[str, int], Version] = OrderedDict()  # the least recently used is first
        self._keeping = threading.Lock()

    def load(self, item: str, number: int, stamp: str | None = None) -> Version:
        """With a manifest's `stamp`, it is that very version, even if the item has been deleted and made again."""
        version = self._loaded.get(key := (item, number))
        if version is None or stamp not in (None, version.manifest.stamp):
            manifest = self._store.manifest(item, number)
            if stamp not in (None, manifest.stamp):
                raise Unreachable(f"{item} has just been replaced in the store. Send the response again.")
            version = self._load(manifest)
        with self._keeping:
            self._loaded[key] = version
            self._loaded.move_to_end(key)
            if len(self._loaded) > LOADED_VERSIONS:
                self._loaded.popitem(last=False)
        return version

    def _load(self, manifest: Manifest) -> Version:
        rubric, model, backbone = manifest.item, manifest.model, self._backbone(manifest)
        tensors = safetensors.torch.load(self._store.read(manifest, WEIGHTS))
        adapter = Adapter.from_tensors(tensors, model.skip_blank).to(self._runtime)
        aggregation = Aggregation.of(rubric, model, manifest.threshold)
        predictor = Predictor(
            adapter, aggregation, Familiarity.from_tensors(tensors), GamingScreen.from_tensors(tensors)
        )
        starter = self._store.read(manifest, STARTER) if STARTER in manifest.files else None
        kind = rubric.response_kind
        screen = kind.screen(Setting(rubric.prompt, starter, model.languages))
        return Version(manifest, backbone, screen, predictor, self._safety_screen() if kind.has_words else None)

    def _safety_screen(self) -> SafetyScreen:
        with self._loading_backbone:
            self._safety = self._safety or safety_screen(self._store, self._runtime)
        return self._safety

    def _backbone(self, manifest: Manifest) -> Backbone:
        family, reference = key = manifest.item.response_kind.family, backbone_reference(manifest)
        with self._loading_backbone:
            if key not in self._backbones:
                self._backbones[key] = load_backbone(family, reference, self._runtime)
        backbone = self._backbones[key]
        if backbone.fingerprint != manifest.model.fingerprint:
            raise SuremarkError(
                f"The backbone {backbone.pretrained} is not the one that {manifest.item.id} version {manifest.version} "
                "was trained on. Restore the backbone's files, or train again."
            )
        return backbone


def safety_screen(store: Store, runtime: Runtime) -> SafetyScreen:
    """The store's own, where a vendor has added examples, and otherwise the built-in one."""
    try:
        return SafetyScreen.from_bytes(own_screen(store) or BUILT_IN.read_bytes(), runtime)
    except SuremarkError as error:
        raise type(error)(f"No text is scored without the safety screen, which cannot be loaded. {error}") from error


def backbone_reference(manifest: Manifest) -> str:
    """The version's backbone, as `hub.fetch` takes it."""
    name, revision = hub_reference(manifest.item.response_kind.family, manifest.model.backbone), manifest.model.revision
    # Format 1 has no revision. Its versions ran on whichever commit the machine had, so that is the one to keep.
    revision = revision or hub.cached_revision(name) or hub.PINNED.get(name)
    return with_revision(name, revision)
