"""The drawing paper's Tables 2 and 3, and its correlation of confidence with accuracy, for any drawing item.

Frozen is a linear head on the frozen backbone (the paper's is untrained, and scores at chance). The other rows
share the stored version's adapter. Give `--set skip_blank=false` and a new store to see every patch, as the paper does.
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

from common import live_item, test_table, with_interval
from printing import print_machine, print_table
from suremark import Scorer, Store
from suremark.items import Item, Training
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
    fitter = Fitter(item.model_copy(update={"training": Training(epochs=0)}))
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--store", required=True, type=Store)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    item = live_item(arguments.folder, arguments.store, arguments.set)
    version = Scorer(arguments.store).load(item.id)
    backbone, ours, aggregation = version.backbone, version.predictor.adapter, version.predictor.aggregation
    responses, labels, students = test_table(item, arguments.folder)
    pages, human = [screened.input for screened in version.screen.prepare(responses, version.backbone)], labels[:, 0]

    frozen = frozen_head(item)
    frozen_view, frozen_ms = all_views(backbone, frozen, pages, replace(aggregation, views=1))
    views, ms = all_views(backbone, ours, pages, aggregation)
    started = time.perf_counter()
    fast = predict(backbone, pages, [version.predictor] * len(pages))
    fast_ms = 1000 * (time.perf_counter() - started) / len(pages)
    level, confidence = np.array([p.levels[0] for p in fast]), np.array([p.confidence for p in fast])
    full = aggregate(views, aggregation)

    def row(name: str, adapter: Adapter, m: np.ndarray, milliseconds: float) -> list[object]:
        w = np.ones(len(m))
        macro = [
            np.mean([np.nan_to_num(f(human, m, w, k)) for k in range(aggregation.sizes[0])])
            for f in (st.precision, st.recall, st.f1)
        ]
        accuracy, qwk = (with_interval(partial(f, human, m), students) for f in (st.exact, st.qwk))
        trained = sum(tensor.numel() for tensor in adapter.tensors().values())
        ordered = next(iter(item.traits.values())).ordered
        return [
            name,
            accuracy,
            float(st.kappa(human, m, w)),
            qwk if ordered else "",
            *macro,
            f"{trained / 1e6:.3f}M",
            f"{milliseconds:.0f}",
        ]

    print_machine()
    parameters = sum(weights.numel() for weights in backbone.network.parameters())
    print(f"{item.id}: {len(pages)} test drawings, {parameters / 1e6:.1f}M backbone parameters\n")
    print_table(
        ["Aggregation", "Accuracy", "Kappa", "QWK", "Precision", "Recall", "F1", "Trained", "ms"],
        [
            row("Frozen", frozen, aggregate(frozen_view, aggregation).levels[:, 0], frozen_ms),
            row("LoRA", ours, aggregate(views[:, :1], aggregation).levels[:, 0], ms),
            row("CA-Uniform", ours, aggregate(views, replace(aggregation, eta=1)).levels[:, 0], ms * aggregation.views),
            row("CA-Selective", ours, full.levels[:, 0], ms * aggregation.views),
            row("Fast path", ours, level, fast_ms),
        ],
    )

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


if __name__ == "__main__":
    main()
