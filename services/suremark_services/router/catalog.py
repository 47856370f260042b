"""The router's picture of the store. A call keeps the versions that were live when it began."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime

from suremark.errors import Damaged, NeedsUpgrade, NotLive, SuremarkError, UnknownItem, Unreachable
from suremark.store import Manifest, Store, promotion

FULL_READ_SECONDS = 60
# What a vendor is told in place of any error that may name a path, a bucket or an endpoint.
UNLOADABLE = SuremarkError("The service cannot load this item's model. Its log says why.")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Catalog:
    live: dict[str, Manifest] = field(default_factory=dict)
    promoted: dict[tuple[str, int], Manifest] = field(default_factory=dict)  # of the items that are not retired
    problems: dict[str, SuremarkError] = field(default_factory=dict)
    began: dict[str, datetime] = field(default_factory=dict)  # each item's first promotion; it moves if one is remade
    mark: bytes | None = None  # the store's change mark when this was read whole
    read_at: float = 0

    def find(self, item: str, version: int | None) -> Manifest | SuremarkError:
        if found := self.live.get(item) if version is None else self.promoted.get((item, version)):
            return found
        if problem := self.problems.get(item):
            return problem if isinstance(problem, NotLive | NeedsUpgrade | Damaged) else UNLOADABLE
        if item in self.live:
            return NotLive(f"Version {version} of {item} has never been promoted, so the service does not use it.")
        return UnknownItem("The service has no such item. Check the id with ListItems.")

    def pinned_to(self, earlier: "Catalog") -> "Catalog":
        """This catalog with the live versions of an earlier one, apart from those of retired and deleted items."""
        return self if earlier is self else self.keeping(earlier.live)

    def keeping(self, live: dict[str, Manifest]) -> "Catalog":
        kept = {item: found for item, found in live.items() if self.promoted.get((item, found.version)) is found}
        return replace(self, live=self.live | kept)

    def refreshed(self, store: Store) -> "Catalog":
        """What the store holds now. An item that cannot be read keeps the versions that it had."""
        try:
            mark = store.change_mark()
            if mark == self.mark and time.monotonic() - self.read_at < FULL_READ_SECONDS:
                return self
            return self._read(store, mark)
        except SuremarkError as error:
            if self.mark is not None:
                log.warning("Serving the versions already known. %s", error)
            return replace(self, mark=None)

    def _read(self, store: Store, mark: bytes) -> "Catalog":
        items = store.items()
        if self.live and not items and not mark:  # as when a volume has come unmounted
            raise Unreachable(f"{store.location} has gone, or is empty.")
        fresh = Catalog(mark=mark, read_at=time.monotonic())
        for item in items:
            with fresh._noting(item):
                fresh._read_item(store, item, self)
            if item in self.live and item not in fresh.live and not isinstance(fresh.problems[item], NotLive):
                fresh._keep(item, self)
        for item, problem in fresh.problems.items():
            if not isinstance(problem, NotLive) and str(problem) != str(self.problems.get(item)):
                log.warning("%s", problem)
        return fresh

    def _read_item(self, store: Store, item: str, known: "Catalog") -> None:
        history = store.history(item)
        if (live := promotion.live_version(history)) is None:
            store.manifest(item)  # raises why there is none
            raise NotLive(f"{item} is about to go live.")  # it has been promoted in this moment
        self.began[item] = history[0].at
        read = known.promoted if known.began.get(item) == history[0].at else {}
        for number in {entry.version for entry in history}:
            with self._noting(item):  # each by itself, so that one that cannot be read holds back no other
                self.promoted[item, number] = read.get((item, number)) or store.manifest(item, number)
        if (item, live) in self.promoted:
            self.live[item] = self.promoted[item, live]

    def _keep(self, item: str, known: "Catalog") -> None:
        if self.began.setdefault(item, known.began[item]) == known.began[item]:
            self.live[item] = known.live[item]
            self.promoted.update({key: found for key, found in known.promoted.items() if key[0] == item})

    @contextmanager
    def _noting(self, item: str) -> Iterator[None]:
        """Keep an error as this item's problem, unless the whole store is at fault."""
        try:
            yield
        except Unreachable:
            raise
        except SuremarkError as error:
            self.problems[item] = error
