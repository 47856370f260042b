"""`suremark train` and `suremark augment`."""

from collections.abc import Iterator, Sequence

from suremark.cli.display import print_version, progress_bar
from suremark.errors import SuremarkError
from suremark.items import Item, load_item
from suremark.manifest import Manifest
from suremark.store import Store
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
            print(status(result, store), end="\n\n", flush=True)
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


def status(manifest: Manifest, store: Store) -> str:
    item, version, live = manifest.item.id, manifest.version, store.live(manifest.item.id)
    command, comparison = f"suremark models promote {item} {version}", manifest.validation["comparison"]
    if live == version:
        return f"Version {version} is live."
    if manifest.blockers:
        return f"Version {version} is not live: it did not pass its gates. To accept it anyway: {command} --force"
    worse = f", and does better on {', '.join(comparison['worse'])}" if comparison and comparison["worse"] else ""
    return f"Version {version} is not live: version {live} is{worse}. To replace that: {command}"


def augment_item(item: Item, method: str, out: str) -> None:
    with progress_bar():
        if inside_ray_job():
            from suremark_training.jobs.training import augment_remotely as augment
        else:
            from suremark_training.augment import augment

        record = augment(item, method, out)
    for trait, entry in record.items():
        why = " (llm adds rows only up to a ratio of 10:1)" * (method == "llm" and not entry["rows"])
        print(f"{trait}: {entry['rows']} synthetic rows{why}")
    print(f"Wrote {out}. To train on it once it is reviewed, name it as `synthetic:` in the item file.")
