"""Suremark beside its peers, interleaved on the same cores, from encoded bytes to decisions.

The peers pay nothing for a network. SUREMARK_PRECISION=fp32 shows both sides as on a CPU without bf16.
"""

import argparse
import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import peers
from arms import Arm, compare
from common import papers_item, test_table
from printing import print_machine
from suremark import Client, Response, Scorer, Store, load_item
from suremark.files.outputs import write_table
from suremark.inputs.tables import read_table
from suremark.items import Item
from suremark.kinds import DRAWING
from suremark.models.linear import linear
from suremark.models.runtime import Runtime
from suremark.scoring.prediction import predict
from suremark_cli.background import running_service
from suremark_training.data.dataset import load_dataset, open_screen
from suremark_training.data.tables import read_tables, responses_of
from suremark_training.fitting.fitter import Fitter
from suremark_training.train import train
from suremark_training.validation.statistics import agreement

LOCAL, SERVED = "Suremark in process", "Suremark over gRPC"
TEXT_ROWS = 200  # that the text item is trained on: it is timed, not judged


def in_process(store: str, engine: str) -> peers.Pipeline:
    return Scorer(store, Runtime.detect(engine)).score


def over_grpc(address: str) -> peers.Pipeline:
    return Client(address).score


def fitting(item: Item) -> peers.Pipeline:
    """Every epoch, from the files."""
    fitter, rows = Fitter(item), read_tables(item)
    data = load_dataset(item, rows, fitter.backbone)

    def fit(responses: Sequence[Response]) -> object:
        pages = np.array([screened.input for screened in open_screen(item).prepare(responses, fitter.backbone)])
        return fitter.fit(replace(data[np.arange(len(pages))], inputs=pages))

    return fit


def eleven_traits(folder: Path, store: Store, backbone: str) -> Item:
    """The item's first trait, copied up to the paper's number."""
    source = load_item(folder / "item.yaml")
    name, trait = next(iter(source.traits.items()))
    names = [f"category{k + 1}" for k in range(peers.CATEGORIES)]
    rows = list(read_table(source.data[0].path, {field: [field] for field in ("id", "text", name)}))
    cells = (row.cells | dict.fromkeys(names, int(row.cells[name] == trait.levels[0])) for row in rows)
    chosen = list(cells)[:: max(1, len(rows) // TEXT_ROWS)]
    write_table(table := f"{store.location}/table.csv", dict.fromkeys(["id", "text", *names], str), chosen)
    settings = [f"traits={ {key: {'levels': [0, 1]} for key in names} }", f"data={table}", f"backbone={backbone}"]
    item = load_item(folder / "item.yaml", [*settings, "folds=0", "training.epochs=1", "augmentation=none"])
    store.promote(item.id, train(item, store).manifest.version, force=True)
    return item


def matrix_rate(at: Runtime) -> float:
    """The best operations a second on a product of a ViT-B layer's shape."""
    x, weight = (torch.randn(rows, 768, dtype=at.dtype, device=at.device) for rows in (at.tokens_per_pass, 3072))
    with torch.no_grad():
        return 2 * x.numel() * 3072 / min(peers.seconds(lambda _: linear(x, weight, None), []) for _ in range(30))


def check_quality(scorer: Scorer, responses: list[Response], human: np.ndarray | None, rate: float) -> None:
    """The default path against the same version in fp32 with every view, and its share of the matrix rate."""
    onednn = {torch.ops.mkldnn._linear_pointwise: lambda x, w, *_, **__: 2 * math.prod(x) * w[0]}
    with FlopCounterMode(display=False, custom_mapping=onednn) as counter:
        results = scorer.score(responses)
    seen = [row for row, result in enumerate(results) if result.traits]  # no model sees a refusal
    responses, results = [responses[row] for row in seen], [results[row] for row in seen]
    version = Scorer(scorer.store, Runtime(scorer.runtime.device, "fp32")).load(responses[0].item)
    item, aggregation = version.manifest.item, replace(version.predictor.aggregation, early_stopping=False)
    inputs = [screened.input for screened in version.screen.prepare(responses, version.backbone)]
    full = predict(version.backbone, inputs, [replace(version.predictor, aggregation=aggregation)] * len(inputs))
    ours = np.array([[levels.index(r.traits[t].suggested) for t, levels in item.levels.items()] for r in results])
    theirs = np.array([p.levels for p in full])
    scored = np.array([[r.confidence for r in results], [p.confidence for p in full]]) >= aggregation.threshold
    same = (scored[0] == scored[1]) & (~scored[0] | (ours == theirs).all(1))
    reached, most = counter.get_total_flops() / len(responses) * rate, matrix_rate(scorer.runtime)
    print(f"{np.mean([r.views for r in results]):.1f} views; {same.sum()} of {len(same)} decisions as in full fp32.")
    if human is not None:
        ordered = next(iter(item.traits.values())).ordered
        found = [agreement(human[seen, 0], levels[:, 0], ordered) for levels in (ours, theirs)]
        print("Agreement with the rater {:.3f}, against {:.3f} in full fp32.".format(*found))
    print(f"{reached / 1e9:.0f} GFLOP/s, {reached / most:.0%} of the matrix rate of {most / 1e9:.0f}.\n", flush=True)


def scoring(
    item: Item, store: Store, responses: list[Response], human: np.ndarray | None, options: argparse.Namespace
) -> None:
    at, contents = Runtime.detect("torch"), [response.image or response.text for response in responses]
    print(f"{item.id} on {item.backbone}, {len(responses)} responses\n", flush=True)
    if item.response_kind is DRAWING:  # these peers cost the same for every drawing
        others = {peers.RECIPE: (peers.drawing_recipe, contents[:2]), peers.STOCK: (peers.drawing_stock, contents[:4])}
        others[peers.ONNX] = (peers.drawing_onnx, contents[:2])
    else:
        others = {peers.RECIPE: (peers.text_recipe, typical_batch(contents)), peers.STOCK: (peers.text_stock, contents)}
    arms = {name: Arm(partial(build, item.backbone, at, sample), sample) for name, (build, sample) in others.items()}
    arms[LOCAL] = Arm(partial(in_process, store.location, "torch"), responses)
    if options.onnx:
        arms["Suremark on ONNX Runtime"] = Arm(partial(in_process, store.location, "onnx"), responses)
    with running_service(store.location) as service:
        arms[SERVED] = Arm(partial(over_grpc, service.address), responses, service=service.process.pid)
        rates = compare(arms, options.rounds)
    distinct = list({response.id: response for response in responses}.values())
    check_quality(Scorer(store), distinct, human, rates[LOCAL])


def typical_batch(texts: list[str]) -> list[str]:
    """The recipe's batch whose padded length is nearest to the mean of them all."""
    batches = [texts[k : k + peers.BATCH] for k in range(0, len(texts) - peers.BATCH + 1, peers.BATCH)]
    longest = np.array([max(map(len, batch)) for batch in batches])
    return batches[np.argmin(abs(longest - longest.mean()))]


def training(item: Item, rounds: int) -> None:
    responses = list(responses_of(item, read_tables(item)[: 2 * peers.BATCH]))
    at, files = Runtime.detect("torch"), [response.image for response in responses[: peers.BATCH]]
    print(f"Fitting {item.id} on {item.backbone}, in drawings of one epoch\n", flush=True)
    arms = {
        name: Arm(partial(build, item.backbone, at, files), files)
        for name, build in ((peers.RECIPE, peers.training_recipe), (peers.STOCK, peers.training_stock))
    }
    compare(arms | {"Suremark": Arm(partial(fitting, item), responses, DRAWING.lora.epochs)}, rounds, False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", required=True, type=Store, help="for drawing items, which take long to train")
    parser.add_argument("--drawings", required=True, type=Path, help="an item's folder")
    parser.add_argument("--dense", type=Path, help="a folder of images, to score as that item")
    parser.add_argument("--text", type=Path, help="an item's folder")
    parser.add_argument("--encoder", default="google-bert/bert-base-uncased")
    parser.add_argument("--only", nargs="+", default=["sparse", "dense", "text", "training"])
    parser.add_argument("--onnx", action="store_true", help="add our own ONNX runtime")
    parser.add_argument("--most", type=int, help="take only this many of each test table's responses")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print_machine()
    if options.only != ["text"]:
        item = papers_item(options.drawings, options.store)
    if "sparse" in options.only:
        responses, human, _ = test_table(item, options.drawings)
        scoring(item, options.store, responses[: options.most], human[: options.most], options)
    if "dense" in options.only and options.dense:
        images = [Response(file.name, item.id, file.read_bytes()) for file in sorted(options.dense.iterdir())]
        scoring(item, options.store, images * -(-12 // len(images)), None, options)
    if "text" in options.only and options.text:
        responses = test_table(load_item(options.text / "item.yaml"), options.text)[0][: options.most]
        with tempfile.TemporaryDirectory() as scratch:
            scoring(
                eleven_traits(options.text, Store(scratch), options.encoder), Store(scratch), responses, None, options
            )
    if "training" in options.only:
        training(item, options.rounds)


if __name__ == "__main__":
    main()
