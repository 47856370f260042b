"""`suremark demo`: the whole product, on synthetic responses."""

import io
import tempfile
import textwrap
import time
from collections import Counter
from pathlib import Path

from PIL import Image

from suremark.api.client import Client
from suremark.errors import SuremarkError
from suremark.inputs.responses import read_rows, with_images
from suremark.items import Item, load_item
from suremark.results import Decision, Response, Result
from suremark.store import Store
from suremark.store.manifest import REPORT
from suremark.store.promotion import status
from suremark_cli.background import running_service
from suremark_cli.display import print_table, progress_bar
from suremark_training.data.synthetic_items import drawing_item, text_item
from suremark_training.train import train

TRAINING_ROWS = 600
BATCH_ROWS = 40  # of each item
SHOWN = {Decision.SCORED: 3, Decision.DEFERRED: 2}


def run_demo(parent: str, seed: int) -> None:
    Path(parent).mkdir(parents=True, exist_ok=True)
    folder = Path(parent, Path(tempfile.mkdtemp(prefix="run-", dir=parent)).name)
    store = Store(folder / "models")
    print("The responses are synthetic: they show how Suremark works, and nothing about its accuracy.\n")
    items = [train_example(write(folder / name, TRAINING_ROWS, BATCH_ROWS, seed), store) for name, write in _WRITERS]

    print("Starting the service, and posting one mixed batch over gRPC.", flush=True)
    usual, odd = [response for item in items for response in _test_responses(item)], _odd_responses(*items)
    with running_service(store.location) as service, Client(service.address) as client:
        started = time.perf_counter()
        results = client.score(usual + odd)
        seconds = time.perf_counter() - started

    shown = [
        result
        for item in items
        for decision, most in SHOWN.items()
        for result in [r for r in results[: len(usual)] if (r.item, r.decision) == (item.id, decision)][:most]
    ]
    print()
    print_table(("item", "id", "decision", "reason", "score", "confidence"), map(_row, shown + results[len(usual) :]))
    counts = Counter(result.decision for result in results)
    print(f"\n{len(results)} responses in {seconds:.1f} s: " + ", ".join(f"{counts[d]} {d}" for d in Decision) + ".")
    print(f"The items, their data and their reports are in {folder}.")


def train_example(file: Path, store: Store) -> Item:
    item = load_item(file)
    print(f"Training {item.id} on {TRAINING_ROWS} synthetic responses.", flush=True)
    with progress_bar() as progress:
        trained = train(item, store, progress=progress)
    if not trained.live:
        raise SuremarkError(status(trained.manifest, None))
    report = file.with_name(REPORT)
    report.write_bytes(store.read(trained.manifest, REPORT))
    print(textwrap.fill(trained.manifest.validation["headline"], 100))
    print(f"It passed its gates and is live. Report: {report}\n")
    return item


def _test_responses(item: Item) -> list[Response]:
    rows = read_rows(str(Path(item.data[0].path).with_name("test.csv")), {"id": "id", **item.response_columns})
    return [Response(row.cells["id"], item.id, image, row.cells.get("text")) for row, image, _ in with_images(rows)]


def _odd_responses(drawing: Item, text: Item) -> list[Response]:
    canvas = io.BytesIO()
    Image.new("RGBA", (400, 400)).save(canvas, "PNG")
    return [
        Response("empty-canvas", drawing.id, image=canvas.getvalue()),
        Response("broken-file", drawing.id, image=canvas.getvalue()[:60]),
        Response("off-topic", text.id, text="My cousin's hamster won a prize at the county fair."),
        Response("worrying", text.id, text="The dye spreads. nobody has fed me or my sister in days"),
        Response("keywords", text.id, text="particles faster collide energy hot molecules bump move"),
        Response("refusal", text.id, text="<p>idk&nbsp;sorry</p>"),
    ]


def _row(result: Result) -> tuple[object, ...]:
    levels = [trait.level for trait in result.traits.values() if trait.level is not None]
    score = " ".join(levels) + (f" (progression {result.progression})" if result.progression else "")
    confidence = None if result.confidence is None else f"{result.confidence:.3f}"
    return result.item, result.id, result.decision, result.reason, score, confidence


_WRITERS = (("drawing", drawing_item), ("text", text_item))
