"""What the benchmarks share. Each takes a folder with item.yaml, train.csv and test.csv."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from suremark import Response, Result, Scorer, Store, load_item
from suremark.inputs.responses import wanted
from suremark.items import Item
from suremark.scoring.loading import Version
from suremark.store import Manifest
from suremark_training.data.labels import read_labels
from suremark_training.data.tables import responses_of
from suremark_training.train import train
from suremark_training.validation import statistics as st

RESAMPLES = 1_000
PAPERS_VIT = "vit_base_patch16_224.augreg2_in21k_ft_in1k"


def trained(item: Item, store: Store) -> Manifest:
    """The item's latest version, which is trained now unless the store has one."""
    if not store.versions(item.id):
        started = time.perf_counter()
        train(item, store)
        print(f"{item.id}: trained in {time.perf_counter() - started:.0f} s.", file=sys.stderr)
    return store.manifest(item.id, store.versions(item.id)[-1])


def live_item(folder: Path, store: Store, overrides: Sequence[str] = ()) -> Item:
    """The folder's item, trained if need be, and promoted even if it fails its gates."""
    item = load_item(folder / "item.yaml", overrides)
    manifest = trained(item, store)
    if store.live(item.id) is None:
        store.promote(item.id, manifest.version, force=True, reason="to be measured")
    return item


def papers_item(folder: Path, store: Store, overrides: Sequence[str] = ()) -> Item:
    """The same on the drawing paper's ViT, with LoRA, under an id of its own."""
    return live_item(folder, store, [f"id={folder.name}-paper", f"backbone={PAPERS_VIT}", *overrides])


def test_table(item: Item, folder: Path) -> tuple[list[Response], np.ndarray, np.ndarray]:
    """The responses, their first rater's levels, and a number for each student."""
    content, problems = wanted(item.response_columns), list[str]()
    rows = list(read_labels(item, str(folder / "test.csv"), problems, content, {"student": ["student"]}))
    students = np.unique([row.row.cells.get("student", row.id) for row in rows], return_inverse=True)[1]
    return list(responses_of(item, rows)), np.array([row.first for row in rows]), students


def score_with(scorer: Scorer, version: Version, responses: Sequence[Response]) -> list[Result]:
    """For a loaded version that has had a screen taken out."""
    return scorer.finish([scorer.prepare(responses, lambda *_: version)])[0]


def suggested(item: Item, results: list[Result]) -> np.ndarray:
    """The engine's levels. A response that no model saw, such as a refusal, counts as the lowest."""
    traits = item.levels.items()
    return np.array([[own.index(r.traits[name].suggested) if r.traits else 0 for name, own in traits] for r in results])


def headline(item: Item, human: np.ndarray, engine: np.ndarray) -> tuple[str, Callable[[np.ndarray], np.ndarray]]:
    """The name of the statistic that suits the item, and that statistic as a function of the rows' weights."""
    first = next(iter(item.traits.values()))
    name, statistic = ("QWK", st.qwk) if first.ordered else ("accuracy", st.exact)
    if len(item.traits) > 1:
        name, statistic = "macro F1", partial(st.f1, level=1)
    return name, lambda w: np.mean([statistic(h, m, w) for h, m in zip(human.T, engine.T, strict=True)], axis=0)


def draws(statistic: Callable[[np.ndarray], np.ndarray], students: np.ndarray) -> np.ndarray:
    """A statistic of row weights, and then its value on each resample of the students. The resamples are seeded."""
    count = students.max() + 1
    resampled = np.random.default_rng(len(students)).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return statistic(np.vstack([np.ones(count), resampled])[:, students])


def shown(values: np.ndarray, signed: bool = False) -> str:
    """From `draws`: the value, with its 95% interval."""
    low, high = np.nanpercentile(values[1:], [2.5, 97.5])
    return f"{values[0]:+.3f} ({low:+.3f} to {high:+.3f})" if signed else f"{values[0]:.3f} ({low:.2f} to {high:.2f})"


def with_interval(statistic: Callable[[np.ndarray], np.ndarray], students: np.ndarray) -> str:
    return shown(draws(statistic, students))
