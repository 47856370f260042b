"""Follow the store, and switch an item to another version only once the replicas have loaded that one."""

import asyncio
import logging
from collections.abc import Mapping

from suremark.kinds import Kind
from suremark.store import Manifest, Store
from suremark_services.router.catalog import Catalog
from suremark_services.router.metrics import Metrics
from suremark_services.router.upstream import ScorerConnection

REFRESH_SECONDS = 1
RETRY_SECONDS = 5
LOADING_AT_ONCE = 4

log = logging.getLogger(__name__)


class Rollout:
    def __init__(self, store: Store, scorers: Mapping[Kind, ScorerConnection], asks: int, metrics: Metrics) -> None:
        """Serve gives each call to any replica, so each version is asked for `asks` times, to reach them all."""
        self._store, self._scorers, self._asks, self._metrics = store, scorers, asks, metrics
        self._stored = self.served = Catalog().refreshed(store)
        self._loading: dict[str, tuple[Manifest, asyncio.Task[None]]] = {}
        self._turns = asyncio.Semaphore(LOADING_AT_ONCE)
        metrics.expect(self.served.live.values())

    async def follow(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                await asyncio.sleep(REFRESH_SECONDS)
                stored = await asyncio.to_thread(self._stored.refreshed, self._store)
                if stored is not self._stored:
                    earlier, self._stored = self._stored, stored
                    self._start_loading(earlier, group)
                    self._switch()

    def _start_loading(self, earlier: Catalog, group: asyncio.TaskGroup) -> None:
        for item, (manifest, task) in list(self._loading.items()):
            if self._stored.live.get(item) is not manifest:
                task.cancel()
                del self._loading[item]
        for item, manifest in self._stored.live.items():
            if earlier.live.get(item) is not manifest and self.served.live.get(item) is not manifest:
                self._loading[item] = manifest, group.create_task(self._load(manifest))

    async def _load(self, manifest: Manifest) -> None:
        item, scorer, logged = manifest.item.id, self._scorers[manifest.item.response_kind], None
        while True:
            async with self._turns:
                problem = await scorer.load(manifest, self._asks)
            if problem is None:
                break
            if problem != logged:
                log.error("Version %d of %s is not served, since it does not load: %s", manifest.version, item, problem)
            logged = problem
            await asyncio.sleep(RETRY_SECONDS)
        del self._loading[item]
        self._switch()

    def _switch(self) -> None:
        """An item that is loading keeps the version that it had. One that had none has nothing better to wait with."""
        before = self.served.live
        self.served = self._stored.keeping({item: before[item] for item in self._loading if item in before})
        self._metrics.loading.set(len(self._loading))
        if self.served.live != before:
            self._metrics.expect(self.served.live.values())
