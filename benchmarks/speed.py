"""Throughput over gRPC beside the papers' recipes, interleaved in one run, from encoded bytes to probabilities.

The recipes run in this process, and so pay nothing for a network. Their weights are untrained, which does not change
their speed. A text item's first trait is copied up to 11, to match the paper's rubric.
"""

import argparse
import io
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import peft
import timm
import torch
import transformers
from PIL import Image
from torchvision.transforms import v2

from common import live_item, print_machine, print_table, test_table
from suremark import Client, Response, Scorer, Store, load_item
from suremark.inputs.tables import read_table
from suremark.items import Item
from suremark.outputs import write_table
from suremark_services.background import running_service
from suremark_training.train import train

CATEGORIES = 11
ROUNDS = 3

Pipeline = Callable[[Sequence[Response]], object]


def drawing_recipe(item: Item) -> Pipeline:
    """timm with unmerged LoRA in fp32, and 20 torchvision views of each drawing in one batch."""
    network = timm.create_model(item.backbone, pretrained=True, num_classes=3)
    model = peft.get_peft_model(network, peft.LoraConfig(r=16, target_modules=["qkv"])).eval()
    view = v2.Compose(
        [
            v2.RandomResizedCrop(224, scale=(0.85, 1)),
            v2.RandomRotation(6, fill=255),
            v2.PILToTensor(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.5] * 3, [0.5] * 3),
        ]
    )

    def score(responses: Sequence[Response]) -> object:
        images = (Image.open(io.BytesIO(response.image or b"")).convert("RGB") for response in responses)
        return [model(torch.stack([view(image) for _ in range(20)])).softmax(1).mean(0) for image in images]

    return score


def text_recipe(item: Item) -> Pipeline:
    """One fp32 classifier for each category, on batches of 16 in arrival order, padded to their longest."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(item.backbone)
    load = transformers.AutoModelForSequenceClassification.from_pretrained
    models = [load(item.backbone, dtype=torch.float32).eval() for _ in range(CATEGORIES)]

    def score(responses: Sequence[Response]) -> object:
        texts = [response.text for response in responses]
        batches = (tokenizer(texts[k : k + 16], padding=True, return_tensors="pt") for k in range(0, len(texts), 16))
        return [model(**batch).logits.softmax(1) for batch in batches for model in models]

    return score


def eleven_traits(folder: Path, store: Store, overrides: list[str]) -> Item:
    source = load_item(folder / "item.yaml", overrides)
    name, trait = next(iter(source.traits.items()))
    names = [f"category{k + 1}" for k in range(CATEGORIES)]
    rows = read_table(source.data[0].path, {field: [field] for field in ("id", "text", name)})
    table = f"{store.location}/table.csv"
    cells = (row.cells | dict.fromkeys(names, int(row.cells[name] == trait.levels[0])) for row in rows)
    write_table(table, dict.fromkeys(["id", "text", *names], str), cells)
    traits = f"traits={ {key: {'levels': [0, 1]} for key in names} }"
    item = load_item(
        folder / "item.yaml", [*overrides, traits, f"data={table}", "folds=0", "training.epochs=1", "augmentation=none"]
    )
    store.promote(item.id, train(item, store).manifest.version, force=True)
    return source


@torch.inference_mode()
def rate(pipeline: Pipeline, responses: Sequence[Response]) -> float:
    started = time.perf_counter()
    pipeline(responses)
    return len(responses) / (time.perf_counter() - started)


def measure(folder: Path, store: Store, overrides: list[str]) -> None:
    drawings = load_item(folder / "item.yaml").kind == "drawing"
    item = live_item(folder, store, overrides) if drawings else eleven_traits(folder, store, overrides)
    responses = test_table(item, folder)[0]
    with running_service(store.location) as service, Client(service.address) as client:
        # The drawing recipe costs the same for every drawing, so a few are enough to time it.
        arms = {
            "The paper's recipe": (drawing_recipe(item), responses[:4]) if drawings else (text_recipe(item), responses),
            "Suremark in process": (Scorer(store).score, responses),
            "Suremark over gRPC": (client.score, responses),
        }
        for pipeline, sample in arms.values():
            rate(pipeline, sample[: len(sample) // 4])
        rounds = [{name: rate(*arm) for name, arm in arms.items()} for _ in range(ROUNDS)]
        single = statistics.median(1000 / rate(client.score, [response]) for response in responses[:25])

    print(f"{item.id}: {len(responses)} test responses, {item.backbone}. One alone over gRPC takes {single:.0f} ms.\n")
    rows = []
    for name in arms:
        ratios = sorted(found[name] / found["The paper's recipe"] for found in rounds)
        spread = f"{statistics.median(ratios):.1f} ({ratios[0]:.1f} to {ratios[-1]:.1f})"
        rows.append([name, f"{statistics.median(found[name] for found in rounds):.2f}", spread])
    print_table(["Pipeline", "Responses a second", f"Times the recipe (range of {ROUNDS} rounds)"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--store", required=True, type=Store, help="for drawing items, which take long to train")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    print_machine()
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as scratch:
            drawings = load_item(folder / "item.yaml").kind == "drawing"
            measure(folder, arguments.store if drawings else Store(scratch), arguments.set)


if __name__ == "__main__":
    main()
