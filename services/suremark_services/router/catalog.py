"""The router's picture of the store. A call keeps the picture that it began with, which pins its versions."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from suremark.errors import NotLive, SuremarkError, UnknownItem, Unreachable
from suremark.store import Manifest, Store

FULL_READ_SECONDS = 60

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Catalog:
    live: dict[str, Manifest] = field(default_factory=dict)
    promoted: dict[tuple[str, int], Manifest] = field(default_factory=dict)
    problems: dict[str, SuremarkError] = field(default_factory=dict)
    mark: bytes | None = None  # the store's change mark when this was read whole
    read_at: float = 0

    def find(self, item: str, version: int | None) -> Manifest | SuremarkError:
        if found := self.live.get(item) if version is None else self.promoted.get((item, version)):
            return found
        if item in self.problems:
            return self.problems[item]
        if item in self.live:
            return NotLive(f"Version {version} of {item} has never been promoted, so the service does not use it.")
        return UnknownItem("The service has no such item. Check the id with ListItems.")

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
        fresh = Catalog(dict(self.live), dict(self.promoted), {}, mark, time.monotonic())
        for item in store.items():
            numbers = []
            with fresh._noting(item):
                numbers = [entry.version for entry in store.history(item)]
                if not numbers:
                    store.manifest(item)  # raises why there is no live version
            for number in numbers:  # each by itself, so that one that cannot be read holds back no other
                if (item, number) not in fresh.promoted:
                    with fresh._noting(item):
                        fresh.promoted[item, number] = store.manifest(item, number)
            if numbers and (item, numbers[-1]) in fresh.promoted:
                fresh.live[item] = fresh.promoted[item, numbers[-1]]
        for item, problem in fresh.problems.items():
            if not isinstance(problem, NotLive) and str(problem) != str(self.problems.get(item)):
                log.warning("%s", problem)
        return fresh

    @contextmanager
    def _noting(self, item: str) -> Iterator[None]:
        """Keep an error as this item's problem, unless the whole store is at fault."""
        try:
            yield
        except Unreachable:
            raise
        except SuremarkError as error:
            self.problems[item] = error
