"""The router's picture of the store. A call keeps the picture that it began with, which pins its versions."""

import logging
from dataclasses import dataclass, field

from suremark.errors import ResponseError, SuremarkError
from suremark.manifest import Manifest
from suremark.store import Store, UnknownItem

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Catalog:
    live: dict[str, Manifest] = field(default_factory=dict)
    promoted: dict[tuple[str, int], Manifest] = field(default_factory=dict)
    problems: dict[str, SuremarkError] = field(default_factory=dict)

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
        fresh = Catalog(dict(self.live), dict(self.promoted))
        try:
            items = store.items()
        except SuremarkError as error:
            log.warning("The store cannot be read: %s", error)
            return self
        for item in items:
            try:
                numbers = [entry.version for entry in store.history(item)]
                for number in reversed(numbers):
                    if (item, number) not in fresh.promoted:
                        fresh.promoted[item, number] = store.manifest(item, number)
                    if number == numbers[-1]:  # before older ones, whose damage must not hold it back
                        fresh.live[item] = fresh.promoted[item, number]
                if not numbers:
                    store.manifest(item)  # raises why there is no live version
            except SuremarkError as error:
                if item in fresh.live and item not in self.problems:
                    log.warning("%s", error)
                fresh.problems[item] = error
        return fresh
