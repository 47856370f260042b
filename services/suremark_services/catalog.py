"""The router's picture of the store. A call keeps the picture that it began with, which pins its versions."""

import logging
import time
from dataclasses import dataclass, field, replace

from suremark.errors import ResponseError, SuremarkError, Unreachable
from suremark.manifest import Manifest
from suremark.store import Store, UnknownItem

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
        if item not in self.live:
            return self.problems.get(item) or UnknownItem("The service has no such item. Check the id with ListItems.")
        if version is None:
            return self.live[item]
        return self.promoted.get((item, version)) or ResponseError(
            "not_live", f"Version {version} of {item} has never been promoted, so the service does not use it."
        )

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
            try:
                numbers = [entry.version for entry in store.history(item)]
                for number in reversed(numbers):
                    if (item, number) not in fresh.promoted:
                        fresh.promoted[item, number] = store.manifest(item, number)
                    if number == numbers[-1]:  # before older ones, whose damage must not hold it back
                        fresh.live[item] = fresh.promoted[item, number]
                if not numbers:
                    store.manifest(item)  # raises why there is no live version
            except Unreachable:
                raise
            except SuremarkError as error:
                if item in fresh.live and item not in self.problems:
                    log.warning("%s", error)
                fresh.problems[item] = error
        return fresh
