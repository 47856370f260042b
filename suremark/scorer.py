"""Score responses in this process. The service's replicas run this same code."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any, NamedTuple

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


class Waiting(NamedTuple):
    result: Result
    version: Version
    input: Any


@dataclass(frozen=True)
class Prepared:
    """A batch's results so far, and those of them that wait for a model."""

    results: list[Result]
    waiting: list[Waiting]


Find = Callable[[str, int | None], Version | tuple[Manifest | None, SuremarkError]]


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
        return self._versions(item, self.store.manifest(item).version if version is None else version)

    def score(self, responses: Iterable[Response]) -> list[Result]:
        """One result for each response, in order. A bad response gives an error result and raises nothing."""
        return list(self.stream(responses))

    def stream(self, responses: Iterable[Response]) -> Iterator[Result]:
        """The same, holding two batches in memory at a time. An item keeps its version to the end."""
        pinned = lru_cache(LOADED_VERSIONS)(self._find)
        with ThreadPoolExecutor(1) as decoder:  # it prepares the next batch while the model works on this one
            ahead = (decoder.submit(self.prepare, batch, pinned) for batch in response_batches(responses))
            for current, _ in pairwise(chain(ahead, [None])):
                assert current is not None
                yield from self.finish([current.result()])[0]

    def prepare(self, batch: Sequence[Response], find: Find | None = None) -> Prepared:
        """The first half of scoring: find the versions, then decode and screen the responses."""
        find = find or lru_cache(LOADED_VERSIONS)(self._find)
        results: dict[int, Result] = {}
        rows_of, waiting = defaultdict(list), []
        for row, response in enumerate(batch):
            found = find(response.item, response.version)
            if isinstance(found, Version):
                rows_of[found].append(row)
            else:
                results[row] = failed(response, *found)
        for version, rows in rows_of.items():
            for row, screened in zip(rows, version.screen([batch[row] for row in rows]), strict=True):
                if screened.error:
                    results[row] = failed(batch[row], version.manifest, screened.error)
                    continue
                result = results[row] = open_result(batch[row], version.manifest)
                result.decision = "unscorable" if screened.reason == "blank" else "deferred"
                result.reason = "alert" if result.alert else screened.reason
                if screened.input is not None:
                    waiting.append(Waiting(result, version, screened.input))
        return Prepared([results[row] for row in range(len(batch))], waiting)

    def finish(self, batches: Sequence[Prepared]) -> list[list[Result]]:
        """The second half: run each backbone once over all the batches, and decide."""
        by_backbone = defaultdict(list)
        for entry in chain.from_iterable(batch.waiting for batch in batches):
            by_backbone[entry.version.backbone].append(entry)
        for backbone, entries in by_backbone.items():
            predictions = predict(backbone, [e.input for e in entries], [e.version.model for e in entries])
            for entry, prediction in zip(entries, predictions, strict=True):
                self._decide(entry.result, entry.version.manifest, prediction)
        return [batch.results for batch in batches]

    def _find(self, item: str, version: int | None) -> Version | tuple[Manifest | None, SuremarkError]:
        try:
            return self.load(item, version)
        except SuremarkError as error:
            with suppress(SuremarkError):  # the manifest has the item's own alert phrases, which apply even now
                return self.store.manifest(item, version), error
            return None, error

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
        with self._loading:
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
