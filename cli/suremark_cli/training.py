"""`suremark train` and `suremark augment`."""

from collections.abc import Iterator, Sequence

from suremark.errors import SuremarkError
from suremark.items import Item, load_item
from suremark.store import Manifest, Store
from suremark.store.promotion import status
from suremark_cli.display import print_version, progress_bar
from suremark_training.jobs import inside_ray_job


def train_items(
    files: Sequence[str], overrides: Sequence[str], encoding: str, promote: bool, location: str | None
) -> None:
    """One item's failure does not stop the others."""
    store, items, failures = Store(location), [], []
    for file in files:
        try:
            items.append(load_item(file, overrides, encoding))
        except SuremarkError as error:
            failures.append(f"{file} was not trained. {error}")
    train_all = _train_here
    if inside_ray_job():
        from suremark_training.jobs.training import train_all
    for item, result in train_all(items, store, promote):
        if isinstance(result, SuremarkError):
            failures.append(f"{item.id} was not trained. {result}")
        else:
            print_version(result, store)
            print(status(result, store.live(item.id)), end="\n\n", flush=True)
    if failures:
        raise SuremarkError("\n".join(failures))


def _train_here(items: Sequence[Item], store: Store, promote: bool) -> Iterator[tuple[Item, Manifest | SuremarkError]]:
    for item in items:
        result: Manifest | SuremarkError
        try:
            with progress_bar() as progress:
                from suremark_training.train import train  # only now that there is an item: it takes seconds

                result = train(item, store, promote=promote, progress=progress).manifest
        except SuremarkError as error:
            result = error
        yield item, result


def augment_item(item: Item, method: str, out: str) -> None:
    with progress_bar():
        if inside_ray_job():
            from suremark_training.jobs.training import augment_remotely as augment
        else:
            from suremark_training.augmentation.for_review import augment

        record = augment(item, method, out)
    for trait, entry in record.items():
        why = " (llm adds rows only up to a ratio of 10:1)" * (method == "llm" and not entry["rows"])
        print(f"{trait}: {entry['rows']} synthetic rows{why}")
    print(f"Wrote {out}. To train on it once it is reviewed, name it as `synthetic:` in the item file.")
