"""Items, their augmentation and any folds with LoRA, as Ray tasks. The driver loads no model."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import ray

from suremark.errors import SuremarkError
from suremark.items import Item
from suremark.progress import logged
from suremark.store import Manifest, Store
from suremark_training.jobs.cluster import Cluster, result_of

if TYPE_CHECKING:
    from suremark_training.data.dataset import Dataset
    from suremark_training.fitting.fitter import Fit

CPUS_PER_FIT = 4


def train_all(items: Sequence[Item], store: Store, promote: bool) -> Iterator[tuple[Item, Manifest | SuremarkError]]:
    """Yield each item as it ends. An item that an earlier submission finished is not trained again."""
    cluster = Cluster.join(CPUS_PER_FIT)
    # Ray takes back a waiting task's cores but not its GPU share, so items must leave room for their folds.
    at_once = max(1, cluster.slots // 2) if "num_gpus" in cluster.resources else cluster.slots
    waiting, running = list(items), dict[Any, Item]()
    while waiting or running:
        while waiting and len(running) < at_once:
            item = waiting.pop(0)
            running[cluster.submit(train_item, item, store, promote, cluster)] = item
        (task,), _ = ray.wait(list(running))
        try:
            result = result_of(task)
        except SuremarkError as error:
            result = error
        yield running.pop(task), result


def augment_remotely(item: Item, method: str, out: str) -> dict[str, Any]:
    return dict(result_of(Cluster.join(CPUS_PER_FIT).submit(augment_item, item, method, out)))


def train_item(item: Item, store: Store, promote: bool, cluster: Cluster) -> Manifest:
    from suremark_training.train import train

    def fit_each(resolved: Item, datasets: "list[Dataset]") -> "list[Fit]":
        return [result_of(task) for task in [cluster.submit(fit_fold, resolved, data) for data in datasets]]

    progress = logged(f"{item.id}: ")
    return train(item, store, promote=promote, progress=progress, reuse=True, fit_elsewhere=fit_each).manifest


def fit_fold(item: Item, data: "Dataset") -> "Fit":
    from suremark_training.fitting.fitter import Fitter

    return Fitter(item, logged(f"{item.id}: ")).fit(data)


def augment_item(item: Item, method: str, out: str) -> dict[str, Any]:
    from suremark_training.augmentation.for_review import augment

    return augment(item, method, out)
