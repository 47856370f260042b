"""Score responses in this process. The service's replicas run this same code."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import safetensors.torch

from suremark.batching import response_batches
from suremark.confidence import Method, accepted
from suremark.errors import SuremarkError
from suremark.intake import failed, open_result
from suremark.items import Item
from suremark.manifest import STARTER, WEIGHTS, Manifest
from suremark.models.adapter import Adapter
from suremark.models.backbone import Backbone, load_backbone
from suremark.models.familiarity import Familiarity
from suremark.models.prediction import Model, Prediction, predict
from suremark.models.runtime import Runtime
from suremark.results import ItemInfo, Response, Result, TraitResult
from suremark.screening import Screen
from suremark.store import Store

LOADED_VERSIONS = 1_000


@dataclass(frozen=True, eq=False)
class Version:
    """A stored version, ready to score."""

    manifest: Manifest
    backbone: Backbone
    screen: Screen
    model: Model


def method_of(item: Item, cuts: dict[str, list[float]], threshold: float | None) -> Method:
    return Method(
        sizes=tuple(len(levels) for levels in item.levels.values()),
        cuts=tuple(tuple(cuts.get(name, ())) for name in item.traits),
        views=item.views if item.kind == "drawing" else 1,
        eta=item.eta,
        threshold=threshold,
        early_stopping=item.early_stopping,
    )


class Scorer:
    def __init__(self, store: Store | str | os.PathLike[str] | None = None, runtime: Runtime | None = None) -> None:
        self.store = store if isinstance(store, Store) else Store(store)
        self.runtime = runtime or Runtime.detect()
        self._backbones: dict[tuple[str, str], Backbone] = {}
        self._versions = lru_cache(LOADED_VERSIONS)(self._load)
        self._loading = threading.Lock()

    def describe(self, item: str, version: int | None = None) -> ItemInfo:
        """Load the version (by default the live one), or raise why it cannot score."""
        return self.load(item, version).manifest.info()

    def load(self, item: str, version: int | None = None) -> Version:
        with self._loading:
            return self._versions(item, self.store.manifest(item).version if version is None else version)

    def score(self, responses: Iterable[Response]) -> list[Result]:
        """One result for each response, in order. A bad response gives an error result and raises nothing."""
        return list(self.stream(responses))

    def stream(self, responses: Iterable[Response]) -> Iterator[Result]:
        """The same, holding one batch in memory at a time. An item keeps its version to the end."""
        pinned = lru_cache(LOADED_VERSIONS)(self._find)
        for batch in response_batches(responses):
            results: dict[int, Result] = {}
            rows_of = defaultdict(list)
            for row, response in enumerate(batch):
                found = pinned(response.item, response.version)
                if isinstance(found, Version):
                    rows_of[found].append(row)
                else:
                    results[row] = failed(response, *found)
            results |= self._score(batch, rows_of)
            yield from (results[row] for row in range(len(batch)))

    def _find(self, item: str, version: int | None) -> Version | tuple[Manifest | None, SuremarkError]:
        try:
            return self.load(item, version)
        except SuremarkError as error:
            with suppress(SuremarkError):  # the manifest has the item's own alert phrases, which apply even now
                return self.store.manifest(item, version), error
            return None, error

    def _score(self, batch: Sequence[Response], rows_of: dict[Version, list[int]]) -> dict[int, Result]:
        results = {}
        waiting = defaultdict(list)
        for version, rows in rows_of.items():
            for row, screened in zip(rows, version.screen([batch[row] for row in rows]), strict=True):
                if screened.error:
                    results[row] = failed(batch[row], version.manifest, screened.error)
                    continue
                result = results[row] = open_result(batch[row], version.manifest)
                result.decision = "unscorable" if screened.reason == "blank" else "deferred"
                result.reason = "alert" if result.alert else screened.reason
                if screened.input is not None:
                    waiting[version.backbone].append((result, version, screened.input))

        for backbone, entries in waiting.items():
            predictions = predict(backbone, [x for _, _, x in entries], [version.model for _, version, _ in entries])
            for (result, version, _), prediction in zip(entries, predictions, strict=True):
                self._decide(result, version.manifest, prediction)
        return results

    def _decide(self, result: Result, manifest: Manifest, prediction: Prediction) -> None:
        if not result.reason and not prediction.familiar:
            result.reason = "unfamiliar"
        if not result.reason and not accepted(np.array(prediction.confidence), manifest.threshold):
            result.reason = "low_confidence"
        scored = not result.reason
        probabilities = iter(prediction.probabilities)
        for (name, trait), index in zip(manifest.item.traits.items(), prediction.levels, strict=True):
            level, by_level = trait.levels[index], dict(zip(trait.levels, probabilities, strict=False))
            result.traits[name] = TraitResult(level if scored else None, level, by_level)
        result.confidence, result.views, result.runtime = prediction.confidence, prediction.views, self.runtime.name
        if scored:
            result.decision = "scored"
            result.progression = manifest.item.progression_level({n: t.suggested for n, t in result.traits.items()})

    def _load(self, item_id: str, number: int) -> Version:
        manifest = self.store.manifest(item_id, number)
        item = manifest.item
        key = (item.kind, item.backbone)
        if key not in self._backbones:
            self._backbones[key] = load_backbone(*key, self.runtime)
        backbone = self._backbones[key]
        if backbone.fingerprint != manifest.backbone_fingerprint:
            raise SuremarkError(
                f"The backbone {item.backbone} is not the one that {item.id} version {number} was trained on. "
                "Restore those weights, or train again."
            )
        tensors = safetensors.torch.load(self.store.read(manifest, WEIGHTS))
        adapter = Adapter.from_tensors(tensors, item.skip_blank).to(self.runtime)
        model = Model(adapter, method_of(item, manifest.cuts, manifest.threshold), Familiarity.from_tensors(tensors))
        starter = self.store.read(manifest, STARTER) if item.starter else None
        return Version(manifest, backbone, Screen(item, backbone, starter), model)
