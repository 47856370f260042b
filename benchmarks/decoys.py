"""What training on decoys costs a text item's agreement. One run cannot show it, since seeds differ by more than that.

For each seed, one model is fitted with decoys and one without, on the same 80% of the training table. Each is
calibrated on the rest, and scores the test table.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import ttest_1samp

from common import headline, test_table
from printing import print_machine, print_table
from suremark import load_item
from suremark.inputs.markup import clean
from suremark.models.adapter import Adapter
from suremark.models.backbone import plain_features
from suremark.scoring.confidence import Aggregation, aggregate, softmax
from suremark_training.data.dataset import load_dataset
from suremark_training.data.splits import stratified_folds
from suremark_training.data.tables import read_tables
from suremark_training.fitting.calibration import choose
from suremark_training.fitting.fitter import Fitter
from suremark_training.fitting.loss import Scale


def agreement(seed: int, folder: Path, with_decoys: bool) -> float:
    item = load_item(folder / "item.yaml", [f"seed={seed}"])
    fitter = Fitter(item)
    backbone, scales = fitter.backbone, [Scale(len(trait.levels), trait.ordered) for trait in item.traits.values()]
    if not with_decoys:
        fitter.hyperparameters = replace(fitter.hyperparameters, tricks=0)

    def logits(adapter: Adapter, inputs: list) -> np.ndarray:
        return adapter.logits(plain_features(backbone, inputs, adapter.to(backbone.runtime)), inputs).numpy()[:, None]

    data = load_dataset(item, read_tables(item), backbone)
    held = stratified_folds(data.first, data.groups, 5, seed) == 0
    checkpoints = fitter.fit(data[~held]).checkpoints
    unseen = np.stack([logits(adapter, list(data.inputs[held])) for adapter in checkpoints])
    calibration = choose(unseen, data.first[held], scales, item.eta, with_cuts=True)

    responses, human, _ = test_table(item, folder)
    passages = backbone.passages([clean(response.text).text for response in responses])
    aggregation = Aggregation.of(item, fitter.model(calibration.cuts), None)
    found = logits(calibration.applied_to(checkpoints[calibration.checkpoint]), passages)
    engine = aggregate(softmax(found, aggregation.sizes), aggregation).levels
    return float(headline(item, human, engine)[1](np.ones(len(human))))


def cells(pairs: np.ndarray) -> list[str]:
    """From (seeds, without and with)."""
    change = pairs[:, 1] - pairs[:, 0]
    low, high = ttest_1samp(change, 0).confidence_interval()
    arms = (f"{arm.mean():.3f} ± {arm.std(ddof=1):.3f}" for arm in pairs.T)
    return [*arms, f"{change.mean():+.3f} ({low:+.3f} to {high:+.3f})"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    runs, found = list(product(range(options.seeds), options.folders, (False, True))), []
    print_machine()
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
        for run, value in zip(runs, pool.map(agreement, *zip(*runs, strict=True)), strict=True):
            print(*run, f"{value:.4f}", flush=True)
            found.append(value)
    pairs = np.reshape(found, (options.seeds, -1, 2))
    rows = [[folder.name, *cells(pairs[:, k])] for k, folder in enumerate(options.folders)]
    print_table(["Item", "Without decoys", "With them", "Change"], [*rows, ["Mean", *cells(pairs.mean(1))]])


if __name__ == "__main__":
    main()
