"""Everything else that a user waits for: commands from a cold start, large inputs, and many items at once."""

import argparse
import io
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from arms import gigabytes
from common import live_item, test_table
from peers import seconds
from printing import print_machine, print_table, spread
from suremark import Client, Response, Scorer, Store
from suremark.files.outputs import write_table
from suremark.items import Item
from suremark_cli.background import running_service

ITEMS, MIXED, ROUNDS = 200, 6, 3
Rows = Iterator[tuple[str, str]]


def command(*words: object, times: int = 1) -> str:
    def run(_: object) -> None:
        subprocess.run([sys.executable, "-m", "suremark_cli", *map(str, words)], check=True, capture_output=True)

    return f"{min(seconds(run, []) for _ in range(times)):.2f} s"


def commands(folders: list[Path], items: list[Item], store: Store, scratch: Path) -> Rows:
    yield "`--help`", command("--help", times=5)
    yield "`models list`", command("models", "list", "--store", store.location)
    for folder, item in zip(folders, items, strict=True):
        response = test_table(item, folder)[0][0]
        (scratch / "one.png").write_bytes(response.image or b"")
        row = {"id": "1", "image": "one.png", "text": response.text}
        write_table(str(scratch / "one.csv"), dict.fromkeys(["id", *item.response_columns], str), [row])
        options = ["--item", item.id, "--store", store.location, "--out", scratch / "out.csv"]
        yield f"`score` one response to {item.id}, from cold", command("score", scratch / "one.csv", *options)
        yield f"`check` {item.id}", command("check", folder / "item.yaml")
    for method in ("smote", "ease", "alp", "substitute"):
        options = ["--method", method, "--out", scratch / "synthetic.csv"]
        yield f"`augment` {items[1].id} by {method}", command("augment", folders[1] / "item.yaml", *options)


def evaluation(folder: Path, item: Item, scratch: Path) -> Rows:
    (trait, levels), rng = next(iter(item.levels.items())), random.Random(0)
    columns = dict.fromkeys(["id", "decision", "confidence", trait], str)
    for count in (100_000, 1_000_000):
        for name in ("scores.csv", "labels.csv"):
            cells = ((k, "scored", rng.random(), rng.choice(levels)) for k in range(count))
            write_table(str(scratch / name), columns, (dict(zip(columns, row, strict=True)) for row in cells))
        options = ["--against", scratch / "labels.csv", "--item", folder / "item.yaml"]
        yield f"`evaluate` {count:,} synthetic rows", command("evaluate", scratch / "scores.csv", *options)


def large_inputs(drawing: Response, text: Response, store: Store) -> Rows:
    page = np.asarray(Image.open(io.BytesIO(drawing.image or b"")).convert("RGB").resize((4000, 3000)))
    grain, file = np.random.default_rng(0).integers(0, 8, page.shape), io.BytesIO()
    Image.fromarray((0.9 * page + grain).astype(np.uint8)).save(file, "JPEG", quality=90)
    long = " ".join(((text.text or "").split() * 300)[:300])
    scorer = Scorer(store)
    for name, response in (
        ("drawing", drawing),
        ("12-megapixel photograph of it (synthetic)", replace(drawing, image=file.getvalue())),
        ("text of 300 words", replace(text, text=long)),
    ):
        scorer.score([response])
        yield f"Each {name}, in a batch of 16", f"{1000 * seconds(scorer.score, [response] * 16) / 16:.0f} ms"


def many_items(responses: list[Response], source: Store, scratch: Path) -> Rows:
    manifest, store = source.manifest(responses[0].item), Store(scratch / responses[0].item)
    contents = {name: source.read(manifest, name) for name in manifest.files}
    one, mixed = ([replace(r, item=f"copy{k % n}") for k, r in enumerate(responses)] for n in (1, MIXED))
    for count in (1, ITEMS):
        for k in range(len(store.items()), count):
            item = manifest.item.model_copy(update={"id": f"copy{k}"})
            draft = manifest.model_copy(update={"item": item, "files": store.add_files(item.id, contents)})
            store.promote(item.id, store.publish(draft).version, force=True)
        started = time.perf_counter()
        with running_service(store.location) as service, Client(service.address) as client:
            ready = time.perf_counter() - started
            client.score(one)
            memory = gigabytes(service.process.pid)
            yield f"`serve` {count} of {manifest.item.id}", f"ready in {ready:.0f} s, {memory:.2f} GB"
            if count > MIXED:
                client.score(mixed)
                shares = [100 * seconds(client.score, one) / seconds(client.score, mixed) for _ in range(ROUNDS)]
                yield f"A batch that mixes {MIXED} of them", f"{spread(shares, 0)}% of one item's speed"
    scorer = Scorer(store)
    scorer.load("copy0")
    loading = seconds(lambda names: [*map(scorer.load, names)], [f"copy{k}" for k in range(1, 21)])
    yield "Loading one more of them", f"{1000 * loading / 20:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drawings", type=Path)
    parser.add_argument("text", type=Path, help="an item with a rare level")
    parser.add_argument("--store", required=True, type=Store)
    parser.add_argument("--only", nargs="+")
    options = parser.parse_args()
    folders, store = [options.drawings, options.text], options.store
    items = [live_item(folder, store) for folder in folders]
    drawings, texts = (test_table(item, folder)[0] for item, folder in zip(items, folders, strict=True))
    print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        parts = {
            "commands": commands(folders, items, store, Path(scratch)),
            "evaluate": evaluation(folders[0], items[0], Path(scratch)),
            "large": large_inputs(drawings[0], texts[0], store),
            "drawing-items": many_items(drawings[:36], store, Path(scratch)),
            "text-items": many_items(texts * 3, store, Path(scratch)),
        }
        print_table(["What", "Takes"], (row for name in options.only or parts for row in parts[name]))


if __name__ == "__main__":
    main()
