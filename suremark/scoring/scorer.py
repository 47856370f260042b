"""Score responses in this process. The service's replicas run this same code."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain, compress, pairwise
from typing import NamedTuple

from suremark.errors import SuremarkError
from suremark.kinds import Screened
from suremark.models.runtime import Runtime
from suremark.results import Decision, ItemInfo, Response, Result, TraitResult
from suremark.scoring.batching import response_batches
from suremark.scoring.decision import Screens, decide
from suremark.scoring.intake import Intake
from suremark.scoring.loading import LOADED_VERSIONS, Loader, Version
from suremark.scoring.prediction import Prediction, predict
from suremark.store import Manifest, Store


class Waiting(NamedTuple):
    """A response that has been screened, and that the safety screen and the item's model have yet to see."""

    intake: Intake
    version: Version
    screened: Screened


class Unloadable(NamedTuple):
    manifest: Manifest | None  # if that much could be read: it has the item's alert phrases, which apply even now
    error: SuremarkError


Prepared = list[
    Result | Waiting
]  # a batch in which only the responses whose version cannot be loaded have their results
Find = Callable[[str, int | None], Version | Unloadable]


class Scorer:
    def __init__(self, store: Store | str | os.PathLike[str] | None = None, runtime: Runtime | None = None) -> None:
        self.store = store if isinstance(store, Store) else Store(store)
        self.runtime = runtime or Runtime.detect()
        self._loader = Loader(self.store, self.runtime)

    def describe(self, item: str, version: int | None = None) -> ItemInfo:
        """Load the version (by default the live one), or raise why it cannot score."""
        return self.load(item, version).manifest.info()

    def load(self, item: str, version: int | None = None, stamp: str | None = None) -> Version:
        """A version that is named by its number stays loaded, and needs the store no more."""
        if version is None:
            live = self.store.manifest(item)
            version, stamp = live.version, live.stamp
        return self._loader.load(item, version, stamp)

    def find(self, item: str, version: int | None, stamp: str | None = None) -> Version | Unloadable:
        """The same, with an error as a value."""
        try:
            return self.load(item, version, stamp)
        except SuremarkError as error:
            with suppress(SuremarkError):
                return Unloadable(self.store.manifest(item, version), error)
            return Unloadable(None, error)

    def score(self, responses: Iterable[Response]) -> list[Result]:
        """One result for each response, in order. A bad response gives an error result and raises nothing."""
        return list(self.stream(responses))

    def stream(self, responses: Iterable[Response]) -> Iterator[Result]:
        """The same, holding two batches in memory at a time. An item keeps its version to the end."""
        pinned = lru_cache(LOADED_VERSIONS)(self.find)
        with ThreadPoolExecutor(1) as decoder:  # it prepares the next batch while the model works on this one
            ahead = (decoder.submit(self.prepare, batch, pinned) for batch in response_batches(responses))
            for current, _ in pairwise(chain(ahead, [None])):
                assert current is not None
                yield from self.finish([current.result()])[0]

    def prepare(self, batch: Sequence[Response], find: Find | None = None) -> Prepared:
        """The first half of scoring: find the versions, then clean and screen the responses."""
        find = find or lru_cache(LOADED_VERSIONS)(self.find)
        prepared: dict[int, Result | Waiting] = {}
        rows_of = defaultdict(list)
        for row, response in enumerate(batch):
            found = find(response.item, response.version)
            if isinstance(found, Version):
                rows_of[found].append(row)
            else:
                prepared[row] = Intake.of(response, found.manifest).failed(found.error)
        for version, rows in rows_of.items():
            screened = version.screen.prepare([batch[row] for row in rows], version.backbone)
            for row, outcome in zip(rows, screened, strict=True):
                prepared[row] = Waiting(Intake.of(batch[row], version.manifest), version, outcome)
        return [prepared[row] for row in range(len(batch))]

    def finish(self, batches: Sequence[Prepared]) -> list[list[Result]]:
        """The second half: run the safety screen and each backbone once over all the batches, and decide."""
        waiting = _with_alerts([entry for entry in chain.from_iterable(batches) if isinstance(entry, Waiting)])
        results = map(self._result, waiting, _predictions(waiting))
        return [[entry if isinstance(entry, Result) else next(results) for entry in batch] for batch in batches]

    def _result(self, entry: Waiting, prediction: Prediction | None) -> Result:
        manifest, screens = entry.version.manifest, Screens(entry.intake.alert, entry.screened.reason)
        if prediction is None:
            decision, reason = decide(screens, None, manifest.threshold)
            return Result(**vars(entry.intake), decision=decision, reason=reason, detail=entry.screened.detail)
        screens = screens._replace(familiar=prediction.familiar, nonsense=prediction.nonsense)
        decision, reason = decide(screens, prediction.confidence, manifest.threshold)
        scored, probabilities = decision is Decision.SCORED, iter(prediction.probabilities)
        traits = {}
        for (name, trait), index in zip(manifest.item.traits.items(), prediction.levels, strict=True):
            level, by_level = trait.levels[index], dict(zip(trait.levels, probabilities, strict=False))
            traits[name] = TraitResult(level if scored else None, level, by_level)
        levels = {name: trait.suggested for name, trait in traits.items()}
        return Result(
            **vars(entry.intake),
            decision=decision,
            reason=reason,
            traits=traits,
            confidence=prediction.confidence,
            views=prediction.views,
            runtime=self.runtime.name,
            progression=manifest.policy.progression_level(levels) if scored else None,
        )


def tokens(batch: Prepared) -> int:
    """About how many tokens the backbones will read to finish the batch."""
    pairs = ((entry.version.manifest.item, entry.screened.input) for entry in batch if isinstance(entry, Waiting))
    return sum(item.response_kind.costs.tokens(x) for item, x in pairs if x is not None)


def _with_alerts(waiting: list[Waiting]) -> list[Waiting]:
    """The safety screen reads every text in which no phrase has raised an alert."""
    rows_of = defaultdict(list)
    for row, (intake, version, _) in enumerate(waiting):
        if version.safety and not intake.alert:
            rows_of[version.safety].append(row)
    read = list(waiting)
    for screen, rows in rows_of.items():
        for row in compress(rows, screen.alerts([waiting[row].screened.text for row in rows])):
            read[row] = waiting[row]._replace(intake=replace(waiting[row].intake, alert=True))
    return read


def _predictions(waiting: list[Waiting]) -> list[Prediction | None]:
    """None where a response gives the model nothing to read."""
    work_of = defaultdict(list)
    for row, (_, version, screened) in enumerate(waiting):
        if screened.input is not None:
            work_of[version.backbone].append((row, screened.input, version.predictor))
    predictions: dict[int, Prediction] = {}
    for backbone, work in work_of.items():
        rows, inputs, predictors = zip(*work, strict=True)
        predictions |= zip(rows, predict(backbone, inputs, predictors), strict=True)
    return [predictions.get(row) for row in range(len(waiting))]
