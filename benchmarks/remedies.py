"""The explanation paper's Tables 6 to 8, without its leak: synthetic rows come from fitting rows alone.

Each arm is fitted on 80% of the training table and scored on the test table. "Frozen" and "fine-tuned" are the
paper's baselines: an encoder and a head, cut at 0.5. Every other arm is our pipeline with that `augmentation`, which
adds hashed n-grams, and calibrates and chooses cuts on the other 20%.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from common import test_table
from printing import print_machine, print_table
from suremark import load_item
from suremark.inputs.markup import clean
from suremark.items import Item
from suremark.models.adapter import Adapter
from suremark.models.backbone import plain_features
from suremark.scoring.confidence import Aggregation, aggregate, softmax
from suremark_training.data.dataset import Dataset, load_dataset, rare_levels
from suremark_training.data.splits import Part, stratified_folds
from suremark_training.data.tables import read_tables
from suremark_training.fitting.fitter import Fitter
from suremark_training.validation import statistics as st

BASELINES = ("frozen", "fine-tuned")
ARMS = [*BASELINES, "none", "weighting", "smote", "ease", "alp", "substitute", "auto"]


def thinned(data: Dataset, positives: int, seed: int) -> Dataset:
    """Drop whole responses until each rare trait has that many positives."""
    rare = [t for t in range(data.first.shape[1]) if 1 in rare_levels(data.first[:, t])]
    room, kept = np.full(len(rare), positives), []
    for row in np.random.default_rng(seed).permutation(len(data)):
        if (data.first[row, rare] <= room).all():
            room = room - data.first[row, rare]
            kept.append(row)
    return data[np.sort(kept)]


def run_arm(item: Item, arm: str, folder: Path, positives: int | None) -> tuple[np.ndarray, dict[str, str]]:
    """Precision, recall and F1 by trait, and the remedy that each rare trait got."""
    fitter = Fitter(item.model_copy(update={"augmentation": "none" if arm in BASELINES else arm}))
    data = load_dataset(item, read_tables(item), fitter.backbone)
    data = thinned(data, positives, item.seed) if positives else data
    held = stratified_folds(data.first, data.groups, 5, item.seed) == 0
    if arm in BASELINES:
        fitter.hyperparameters = replace(
            fitter.hyperparameters,
            ngram_shares=(),
            teams=0,
            epochs=0 if arm == "frozen" else fitter.hyperparameters.epochs,
        )
        adapter, model, record = fitter.fit(data[~held]).checkpoints[-1], fitter.model([]), {}
    else:
        fitted = fitter.run(data, [Part(np.flatnonzero(~held), np.flatnonzero(held), np.zeros(0, int))])
        adapter, model, record = Adapter.from_tensors(fitted.weights, True), fitted.model, fitted.augmented.record

    responses, human, _ = test_table(item, folder)
    passages = fitter.backbone.passages([clean(response.text).text for response in responses])
    aggregation = Aggregation.of(item, model, None)
    logits = adapter.logits(plain_features(fitter.backbone, passages, adapter.to(fitter.backbone.runtime)), passages)
    engine = aggregate(softmax(logits.numpy()[:, None], aggregation.sizes), aggregation).levels
    figures = [
        [f(h, m, np.ones(len(h)), 1) for f in (st.precision, st.recall, st.f1)]
        for h, m in zip(human.T, engine.T, strict=True)
    ]
    return 100 * np.nan_to_num(figures), {name: f"{entry['method']} +{entry['rows']}" for name, entry in record.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--positives", type=int, help="thin each rare trait to this many training positives")
    parser.add_argument("--arms", nargs="+", default=ARMS, help="add llm, with --set llm.url=... --set llm.model=...")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    items = [load_item(arguments.folder / "item.yaml", [*arguments.set, f"seed={s}"]) for s in range(arguments.seeds)]

    print_machine()
    rows = []
    for arm in arguments.arms:
        runs, records = zip(*(run_arm(item, arm, arguments.folder, arguments.positives) for item in items), strict=True)
        print(arm, *records, np.round(runs, 1)[:, :, 2].tolist(), flush=True)
        mean, spread, macro = np.mean(runs, 0), np.std(runs, 0, ddof=1), np.mean(runs, 1)[:, 2]
        cells = [f"{p:.0f} / {r:.0f} / {f:.1f} ± {sd:.1f}" for (p, r, f), sd in zip(mean, spread[:, 2], strict=True)]
        rows.append([arm, *cells, f"{macro.mean():.1f} ± {macro.std(ddof=1):.1f}"])
    print("\nPrecision / recall / F1 in percent, ± the standard deviation over seeds.\n")
    print_table(["Arm", *items[0].traits, "Macro F1"], rows)


if __name__ == "__main__":
    main()
