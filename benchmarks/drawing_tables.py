"""The drawing paper's Tables 2 and 3, and its correlation of confidence with accuracy, for any drawing item.

Frozen is a linear head on the frozen backbone (the paper's is untrained, and scores at chance). The other rows
share the stored version's adapter. Give `--set skip_blank=false` and a new store to see every patch, as the paper does.
Every row gives the most probable level, as the paper does too. With --url and --model, a vision-language model at that
OpenAI-compatible endpoint is sent the drawings, and scores them from the item's `prompt` and its trait's `description`.
"""

import argparse
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import pearsonr

import vision_language
from common import papers_item, test_table, with_interval
from printing import print_machine, print_table
from suremark import Scorer, Store, load_item
from suremark.items import Item, Llm, Training
from suremark.models.adapter import Adapter
from suremark.models.backbone import Backbone, plain_features
from suremark.scoring.confidence import Aggregation, aggregate, softmax
from suremark.scoring.prediction import predict
from suremark_training.data.dataset import load_dataset
from suremark_training.data.tables import read_tables
from suremark_training.fitting.fitter import Fitter
from suremark_training.validation import statistics as st

BANDS = 5


def frozen_head(item: Item) -> Adapter:
    fitter = Fitter(item.model_copy(update={"training": Training(epochs=0), "views": 1}))
    return fitter.fit(load_dataset(item, read_tables(item), fitter.backbone)).checkpoints[-1]


def all_views(
    backbone: Backbone, adapter: Adapter, pages: Sequence[Any], aggregation: Aggregation
) -> tuple[np.ndarray, float]:
    """The probabilities of each view, and the milliseconds that one view of one drawing takes."""
    started = time.perf_counter()
    logits = [
        adapter.logits(plain_features(backbone, pages, adapter, view), pages) for view in range(aggregation.views)
    ]
    return softmax(np.stack(logits, 1), aggregation.sizes), 1000 * (time.perf_counter() - started) / len(
        pages
    ) / aggregation.views


def row(name: str, item: Item, human: np.ndarray, m: np.ndarray, students: np.ndarray, ms: float) -> list[object]:
    (trait,), w = item.traits.values(), np.ones(len(m))
    levels = range(len(trait.levels))
    macro = [np.mean([np.nan_to_num(f(human, m, w, k)) for k in levels]) for f in (st.precision, st.recall, st.f1)]
    accuracy, qwk = (with_interval(partial(f, human, m), students) for f in (st.exact, st.qwk))
    return [name, accuracy, float(st.kappa(human, m, w)), qwk if trait.ordered else "", *macro, f"{ms:.0f}"]


def vision_language_row(item: Item, folder: Path, endpoint: Llm) -> list[object]:
    responses, labels, students = test_table(item, folder)
    levels, unanswered, ms = vision_language.score(item, endpoint, responses)
    print(f"{unanswered} of {len(responses)} replies named no one level, and count as the first.\n")
    return row(f"{Path(endpoint.model).name}, from the rubric", item, labels[:, 0], levels, students, ms)


def vit_rows(item: Item, folder: Path, store: Store) -> list[list[object]]:
    version = Scorer(store).load(item.id)
    backbone, ours = version.backbone, version.predictor.adapter
    aggregation = replace(version.predictor.aggregation, cuts=((),))
    responses, labels, students = test_table(item, folder)
    pages, human = [screened.input for screened in version.screen.prepare(responses, backbone)], labels[:, 0]

    frozen = frozen_head(item)
    frozen_view, frozen_ms = all_views(backbone, frozen, pages, replace(aggregation, views=1))
    views, ms = all_views(backbone, ours, pages, aggregation)
    started = time.perf_counter()
    fast = predict(backbone, pages, [replace(version.predictor, aggregation=aggregation)] * len(pages))
    fast_ms = 1000 * (time.perf_counter() - started) / len(pages)
    level, confidence = np.array([p.levels[0] for p in fast]), np.array([p.confidence for p in fast])
    full = aggregate(views, aggregation)

    sizes = [backbone.network.parameters(), ours.tensors().values(), frozen.tensors().values()]
    millions = [sum(tensor.numel() for tensor in tensors) / 1e6 for tensors in sizes]
    print("{:.1f}M backbone parameters; {:.3f}M are trained, or {:.3f}M for Frozen.".format(*millions))
    scored = confidence >= aggregation.threshold
    same = (scored == (full.confidence >= aggregation.threshold)) & (~scored | (level == full.levels[:, 0]))
    print(f"Early stopping: {np.mean([p.views for p in fast]):.1f} views; {same.sum()} of {len(same)} decisions kept.")
    for name, m, sure in (
        ("CA-Selective", full.levels[:, 0], full.confidence),
        ("Fast path", level, confidence),
    ):
        # As in the paper, a point is a mean confidence and an accuracy: here, of a band of one level's responses.
        by_level = [np.flatnonzero(m == k)[np.argsort(sure[m == k])] for k in np.unique(m)]
        bands = [band for rows in by_level for band in np.array_split(rows, BANDS) if len(band)]
        banded = pearsonr([sure[band].mean() for band in bands], [(m == human)[band].mean() for band in bands])
        single = pearsonr(sure, (m == human).astype(float))
        print(
            f"{name}: confidence and accuracy correlate at r = {banded.statistic:.2f} (p = {banded.pvalue:.2g}) over "
            f"{len(bands)} bands, and r = {single.statistic:.2f} (p = {single.pvalue:.2g}) over single drawings."
        )
    found = {
        "Frozen": (aggregate(frozen_view, aggregation).levels[:, 0], frozen_ms),
        "LoRA": (aggregate(views[:, :1], aggregation).levels[:, 0], ms),
        "CA-Uniform": (aggregate(views, replace(aggregation, eta=1)).levels[:, 0], ms * aggregation.views),
        "CA-Selective": (full.levels[:, 0], ms * aggregation.views),
        "Fast path": (level, fast_ms),
    }
    return [row(name, item, human, m, students, milliseconds) for name, (m, milliseconds) in found.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--store", type=Store, help="for the rows of the ViT")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--url", help="for the row of a vision-language model")
    parser.add_argument("--model")
    options = parser.parse_args()
    if not (options.store or options.url) or bool(options.url) != bool(options.model):
        parser.error("give --store, or --url and --model, or all three")
    print_machine()
    rows = []
    if options.url:
        item = load_item(options.folder / "item.yaml", options.set)
        rows.append(vision_language_row(item, options.folder, Llm(url=options.url, model=options.model)))
    if options.store:
        rows += vit_rows(papers_item(options.folder, options.store, options.set), options.folder, options.store)
    print_table([options.folder.name, "Accuracy", "Kappa", "QWK", "Precision", "Recall", "F1", "ms"], rows)


if __name__ == "__main__":
    main()
