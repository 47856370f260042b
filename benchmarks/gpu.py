"""The GPU path: its agreement with fp32, its speed beside the peers, and a profile. Needs no Ray and no network.

From the repository's root: PYTHONPATH=.:training python benchmarks/gpu.py --weights VIT_TINY_FOLDER

Agreement is checked on an adapter fitted to synthetic drawings, on the small backbone given. Speed is timed on random
weights, where stopping early would mean nothing, so Suremark is timed at fixed numbers of views.
"""

import argparse
import io
import os
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch

import bare_image  # noqa: F401
import peers
from printing import print_machine, print_table, spread
from suremark.inputs.drawings import Page, decode, to_page
from suremark.kinds import DRAWING
from suremark.models.adapter import Adapter
from suremark.models.backbone import plain_features
from suremark.models.families import load_backbone
from suremark.models.hub import Pretrained
from suremark.models.runtime import Runtime
from suremark.models.vit import Vit
from suremark.scoring.confidence import Aggregation
from suremark.scoring.prediction import Prediction, Predictor, predict
from suremark.screens.blank import is_blank, is_nearly_blank
from suremark.screens.familiarity import Familiarity
from suremark_training.data.synthetic_items import draw_diffusion
from suremark_training.fitting.adapters import fit
from suremark_training.fitting.examples import Examples
from suremark_training.fitting.loss import Scale

AGGREGATION = Aggregation((peers.LEVELS,), ((),), views=20, eta=0.75, threshold=0.8, early_stopping=True)
USUAL_VIEWS = 8  # what early stopping takes on real drawings
BATCH = 64  # drawings, as in a scorer's dynamic batch
ROUNDS = 3
DECODERS = ThreadPoolExecutor(os.cpu_count())


def random_vit(architecture: str, at: Runtime) -> Vit:
    return Vit(Pretrained(architecture, None, Path()), timm.create_model(architecture, num_classes=0), at)


def drawings(count: int, seed: int) -> list[bytes]:
    rng, files = random.Random(seed), [io.BytesIO() for _ in range(count)]
    for number, file in enumerate(files):
        draw_diffusion(number % peers.LEVELS, rng).save(file, "PNG")
    return [file.getvalue() for file in files]


def page_of(file: bytes) -> Page:
    """With the checks that screening makes, for their cost."""
    page = to_page(image := decode(file), 224)
    assert not is_blank(image) and not is_nearly_blank(page)
    return page


def fitted(backbone: Vit, files: Sequence[bytes], epochs: int) -> Predictor:
    pages = list(DECODERS.map(page_of, files))
    labels = torch.tensor([[[number % peers.LEVELS, torch.nan]] for number in range(len(pages))])
    examples = Examples(pages, labels, [Scale(peers.LEVELS, ordered=True)], range(len(pages)))
    adapter = fit(backbone, examples, replace(DRAWING.lora, epochs=epochs), Adapter(), seed=0)[-1]
    features = plain_features(backbone, pages[: peers.BATCH], adapter.to(backbone.runtime))
    embeddings = backbone.embedding(pages[: peers.BATCH], [adapter] * peers.BATCH, features)
    return Predictor(adapter, AGGREGATION, Familiarity.summarise(pages[: peers.BATCH], embeddings, range(peers.BATCH)))


def score(backbone: Vit, model: Predictor, aggregation: Aggregation, files: Sequence[bytes]) -> list[Prediction]:
    model, pages = (
        Predictor(model.adapter.to(backbone.runtime), aggregation, model.familiarity),
        DECODERS.map(page_of, files),
    )
    batches = ([next(pages) for _ in files[k : k + BATCH]] for k in range(0, len(files), BATCH))
    return [found for batch in batches for found in predict(backbone, batch, [model] * len(batch))]


def check_agreement(weights: str, at: Runtime, count: int) -> None:
    backbone, files = load_backbone(DRAWING.family, weights, at), drawings(count, 1)
    model = fitted(backbone, drawings(count, 2), epochs=2)
    exact = load_backbone(DRAWING.family, weights, Runtime(at.device, "fp32"))

    def decisions(found: list[Prediction]) -> np.ndarray:
        scored = np.array([p.confidence for p in found]) >= AGGREGATION.threshold
        return np.where(scored, [p.levels[0] for p in found], -1)

    ours, full = (
        score(backbone, model, AGGREGATION, files),
        score(exact, model, replace(AGGREGATION, early_stopping=False), files),
    )
    alone = [score(backbone, model, AGGREGATION, [file])[0] for file in files[:BATCH]]
    moved = max(np.abs(np.subtract(a.probabilities, b.probabilities)).max() for a, b in zip(alone, ours, strict=False))
    print(f"{(decisions(ours) == decisions(full)).sum()} of {count} decisions are those of fp32 with 20 views.")
    print(f"Scoring a drawing alone moves a probability by at most {moved:.4f}.\n")


def race(arms: dict[str, tuple[peers.Pipeline, Sequence[bytes]]]) -> None:
    rounds = [[len(files) / peers.seconds(run, files) for run, files in arms.values()] for _ in range(1 + ROUNDS)]
    print_table(["Pipeline", "Drawings a second"], zip(arms, map(spread, zip(*rounds[1:], strict=True)), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", default="vit_tiny_patch16_224", help="a folder, or a cached timm model")
    parser.add_argument("--timed", default="vit_base_patch16_224", help="the architecture to time")
    parser.add_argument("--drawings", type=int, default=1024)
    parser.add_argument("--compile", action="store_true", help="add both sides under torch.compile")
    options = parser.parse_args()
    at, name, files = Runtime.detect("torch"), options.timed, drawings(options.drawings, 0)
    print_machine()
    check_agreement(options.weights, at, options.drawings // 2)

    backbone, few = random_vit(name, at), files[: max(2, len(files) // 16)]
    model, every = fitted(backbone, files[: peers.BATCH], epochs=1), replace(AGGREGATION, early_stopping=False)
    usual = partial(score, model=model, aggregation=replace(every, views=USUAL_VIEWS))
    arms = {
        peers.RECIPE: (peers.drawing_recipe(name, at, files), few),
        peers.STOCK: (peers.drawing_stock(name, at, files), files),
        "Suremark, 20 views": (partial(score, backbone, model, every), files),
        f"Suremark, {USUAL_VIEWS} views": (lambda some: usual(backbone, files=some), files),
        "Decoding alone": (lambda some: list(DECODERS.map(page_of, some)), files),
    }
    if options.compile:
        compiled = random_vit(name, at)
        compiled.encode = torch.compile(compiled.encode, dynamic=True)
        arms["Stock torch, compiled"] = (peers.drawing_stock(name, at, files, compiled=True), files)
        arms[f"Suremark, {USUAL_VIEWS} views, compiled"] = (lambda some: usual(compiled, files=some), files)
    race(arms)

    print("One epoch of training\n")
    stock, ours = peers.training_stock(name, at, files), partial(fitted, backbone, epochs=1)
    race(
        {
            peers.RECIPE: (peers.training_recipe(name, at, files), few),
            peers.STOCK: (stock, files),
            "Suremark": (ours, files),
        }
    )

    with torch.profiler.profile() as profile:
        usual(backbone, files=files[: 2 * BATCH])
    print(profile.key_averages().table(f"self_{at.device}_time_total", row_limit=15, max_name_column_width=50))


if __name__ == "__main__":
    main()
