"""`suremark train` and `suremark augment`."""

from collections.abc import Sequence

from suremark.cli.display import print_version, progress_bar
from suremark.errors import SuremarkError
from suremark.items import load_item
from suremark.manifest import Manifest
from suremark.store import Store


def train_items(files: Sequence[str], overrides: Sequence[str], promote: bool, location: str | None) -> None:
    """One item's failure does not stop the others."""
    store, failures = Store(location), []
    for file in files:
        try:
            item = load_item(file, overrides)
            with progress_bar() as progress:
                from suremark_training.train import train  # after the item file is checked: it takes seconds

                trained = train(item, store, promote=promote, progress=progress)
        except SuremarkError as error:
            failures.append(str(error) if len(files) == 1 else f"{file} was not trained. {error}")
        else:
            print_version(trained.manifest, store)
            print(status(trained.manifest, store), end="\n\n", flush=True)
    if failures:
        raise SuremarkError("\n".join(failures))


def status(manifest: Manifest, store: Store) -> str:
    item, version, live = manifest.item.id, manifest.version, store.live(manifest.item.id)
    command, comparison = f"suremark models promote {item} {version}", manifest.validation["comparison"]
    if live == version:
        return f"Version {version} is live."
    if manifest.blockers:
        return f"Version {version} is not live: it did not pass its gates. To accept it anyway: {command} --force"
    worse = f", and it is worse on {', '.join(comparison['worse'])}" if comparison and comparison["worse"] else ""
    return f"Version {version} is not live: version {live} is{worse}. To replace that: {command}"


def augment_item(file: str, overrides: Sequence[str], method: str, out: str) -> None:
    item = load_item(file, overrides)
    with progress_bar():
        from suremark_training.augment import augment

        record = augment(item, method, out)
    for trait, entry in record.items():
        print(f"{trait}: {entry['rows']} synthetic rows")
    print(f"Wrote {out}. To train on it once it is reviewed, name it as `synthetic:` in the item file.")
