"""One item, from its tables to a published version: split, fit, set the threshold, judge, publish, go live."""

import hashlib
import json
from collections import Counter
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import safetensors.torch

from suremark import storage
from suremark.inputs.tables import refuse
from suremark.items import Item
from suremark.manifest import REPORT, SPLITS, STARTER, WEIGHTS, Manifest
from suremark.progress import Progress, silent
from suremark.store import Store
from suremark_training import splits
from suremark_training.comparison import compare_with_live
from suremark_training.dataset import Dataset, identity, load_dataset, read_tables, scarce_levels, table_hashes
from suremark_training.policy import choose_threshold, serve
from suremark_training.trainer import FitElsewhere, Trainer
from suremark_training.validation.judgement import judge
from suremark_training.validation.report import render_report

LIBRARIES = ("suremark", "torch", "timm", "peft", "transformers", "pillow")


@dataclass(frozen=True)
class Trained:
    manifest: Manifest
    live: bool


def train(
    item: Item,
    store: Store,
    *,
    promote: bool = False,
    progress: Progress = silent,
    reuse: bool = False,
    fit_elsewhere: FitElsewhere | None = None,
) -> Trained:
    """Publish a new version. It goes live if it passes its gates and is the item's first to, or with `promote`.

    With `reuse`, the item's latest version is taken instead, if it was trained from the very same inputs.
    """
    rows, hashes = read_tables(item), table_hashes(item)
    store.check_writable()
    item = _with_full_backbone_name(item)
    trainer = Trainer(item, progress)
    data, left_out = load_dataset(item, rows, trainer.screen)
    inputs = _inputs_hash(trainer, data, hashes)
    known = store.versions(item.id)
    latest = store.manifest(item.id, known[-1]) if known else None
    if reuse and latest and latest.training["inputs_sha256"] == inputs:
        return Trained(latest, go_live(latest, store, promote))
    assigned = split(item, data, splits.stored_splits(store, latest, data.ids) if latest else None)
    outcome = trainer.run(data, splits.parts(assigned), fit_elsewhere)

    threshold, policy = choose_threshold(item, data, outcome)
    served = serve(item, data, outcome, threshold)
    validation: dict[str, Any] = judge(item, served.evidence) | {
        "policy": policy,
        "threshold": threshold,
        "out_of_fold": len(outcome.held_out) > 1,
        "comparison": compare_with_live(item, store, data, served, {row.id: row for row in rows}),
    }
    record: dict[str, Any] = {
        "recipe": asdict(trainer.recipe),
        "inputs_sha256": inputs,
        "runtime": trainer.backbone.runtime.name,
        "epoch": trainer.recipe.epochs - outcome.epochs_before_last,
        "splits": dict(sorted(Counter(assigned).items())),
        "left_out": dict(left_out),
        "augmentation": outcome.augmented.record,
        "mean_views": float(served.views.mean()),
    }
    manifest = Manifest(
        created=datetime.now(UTC),
        item=item,
        backbone_fingerprint=trainer.backbone.fingerprint,
        threshold=threshold,
        cuts={name: list(cuts) for name, cuts in zip(item.traits, outcome.choices.cuts, strict=True) if cuts},
        expected_deferral_rate=float(1 - served.evidence.scored.mean()),
        blockers=validation["blockers"],
        validation=validation,
        training=record,
        data_sha256=hashes,
        libraries={name: version(name) for name in LIBRARIES},
    )
    files = {
        WEIGHTS: safetensors.torch.save(outcome.adapter.tensors() | outcome.familiarity.tensors()),
        SPLITS: json.dumps(splits.split_manifest(data.ids.tolist(), assigned)).encode(),
        REPORT: render_report(item, validation, manifest).encode(),
    }
    manifest = store.publish(manifest, files | ({STARTER: trainer.screen.starter} if trainer.screen.starter else {}))
    return Trained(manifest, go_live(manifest, store, promote))


def go_live(manifest: Manifest, store: Store, promote: bool) -> bool:
    history = [entry.version for entry in store.history(manifest.item.id)]
    if manifest.version in history:  # a reused version, which an operator may have rolled back since
        return history[-1] == manifest.version
    comparison = manifest.validation["comparison"]
    if manifest.blockers or (comparison and comparison["worse"]):
        return False
    # Only the version that it was compared with may be replaced.
    replacing = comparison["version"] if promote and comparison else None
    return store.promote_over(manifest, replacing)


def split(item: Item, data: Dataset, earlier: np.ndarray | None = None) -> np.ndarray:
    """Each row's split. A row keeps its `earlier` one."""
    folds = item.folds
    if folds is None:
        folds = splits.DEFAULT_FOLDS if data.representative.sum() < splits.FOLDS_BELOW else 0
    assigned = splits.assign(
        data.first, data.groups, data.representative, folds if folds > 1 else 0, item.seed, earlier
    )
    for part in splits.parts(assigned):
        refuse(scarce_levels(item, data.first[part.fit], 1, " among the rows that each model is fitted on"))
    return assigned


def _inputs_hash(trainer: Trainer, data: Dataset, tables: list[str]) -> str:
    item = trainer.item
    files = [hashlib.sha256(storage.read(name)).hexdigest() for name in (item.starter, item.synthetic) if name]
    parts = [version("suremark"), item.model_dump_json(), trainer.backbone.fingerprint, *tables, *files]
    return hashlib.sha256(json.dumps([*parts, *map(identity, data.inputs)]).encode()).hexdigest()


def _with_full_backbone_name(item: Item) -> Item:
    if item.kind != "drawing":
        return item
    from suremark.models.vision import full_name

    return item.model_copy(update={"backbone": full_name(item.backbone)})
