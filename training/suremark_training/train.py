"""One item, from its tables to a published version: split, fit, set the threshold, judge, publish, go live."""

import hashlib
import json
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version

import numpy as np
import safetensors.torch

from suremark import files
from suremark.errors import Damaged, Missing
from suremark.inputs.tables import refuse
from suremark.items import Item, Policy, Recipe
from suremark.models.runtime import Runtime
from suremark.progress import Progress, silent
from suremark.results import Reason
from suremark.scoring.loading import safety_screen
from suremark.store import Manifest, Store
from suremark.store.manifest import HELD_OUT, SPLITS, STARTER, WEIGHTS, Model, TrainingRecord
from suremark_training.data import splits
from suremark_training.data.dataset import Dataset, load_dataset
from suremark_training.data.tables import read_tables, scarce_levels, table_hashes
from suremark_training.fitting.fitter import FitElsewhere, FittedItem, Fitter
from suremark_training.publish import judge_and_publish
from suremark_training.validation.held_out import HeldOut
from suremark_training.validation.pairing import Responses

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

    With `reuse`, the item's latest version is taken instead, if it was trained from the very same inputs and policy.
    """
    rows, hashes = read_tables(item), table_hashes(item.data)
    store.check_writable()
    fitter = Fitter(item, progress)
    data = load_dataset(item, rows, fitter.backbone)
    inputs = _inputs_hash(fitter, data, hashes)
    latest = store.latest_readable(item.id)
    if reuse and latest and (latest.training.inputs_sha256, latest.policy) == (inputs, Policy.of(item)):
        with suppress(Damaged, Missing):
            store.check_files(latest)
            return Trained(latest, store.go_live(latest, replace=promote))

    data = _read_for_safety(item, data, store, fitter.backbone.runtime)
    salt, earlier = splits.earlier_splits(store, latest, data.ids)
    assigned = split(item, data, earlier)
    fitted = fitter.run(data, splits.parts(assigned), fit_elsewhere)
    held_out = HeldOut.of(item, fitted.model, data, fitted.predicted, fitted.tricks, salt)

    contents = {
        WEIGHTS: safetensors.torch.save(fitted.weights),
        SPLITS: splits.splits_file(salt, data.ids, assigned),
        HELD_OUT: held_out.to_parquet(),
        **({STARTER: files.read(item.starter)} if item.starter else {}),
    }
    record, stored = _record(fitter, fitted, data, assigned, hashes, inputs), store.add_files(item.id, contents)
    manifest = judge_and_publish(store, held_out, Policy.of(item), record, stored, Responses(data, rows))
    return Trained(manifest, store.go_live(manifest, replace=promote))


def split(item: Item, data: Dataset, earlier: np.ndarray | None = None) -> np.ndarray:
    """Each row's split. A row keeps its `earlier` one."""
    folds = item.folds
    if folds is None:
        folds = splits.default_folds(data.representative.sum())
    assigned = splits.assign(
        data.first, data.groups, data.representative, folds if folds > 1 else 0, item.seed, earlier
    )
    for part in splits.parts(assigned):
        refuse(scarce_levels(item, data.first[part.fit], 1, " among the rows that each model is fitted on"))
    return assigned


def _read_for_safety(item: Item, data: Dataset, store: Store, runtime: Runtime) -> Dataset:
    """Validation counts the alerts that the safety screen would raise, since raters must take those responses."""
    if not item.response_kind.has_words:
        return data
    reasons = data.reasons.copy()
    reasons[safety_screen(store, runtime).alerts([x.text for x in data.inputs])] = Reason.ALERT
    return replace(data, reasons=reasons)


def _inputs_hash(fitter: Fitter, data: Dataset, tables: list[str]) -> str:
    item = fitter.item
    others = [hashlib.sha256(files.read(name)).hexdigest() for name in (item.starter, item.synthetic) if name]
    parts = [
        version("suremark"),
        item.model_dump_json(exclude=set(Policy.model_fields)),
        fitter.backbone.fingerprint,
        *tables,
        *others,
    ]
    return hashlib.sha256(json.dumps([*parts, *(x.identity for x in data.inputs)]).encode()).hexdigest()


def _record(
    fitter: Fitter, fitted: FittedItem, data: Dataset, assigned: np.ndarray, tables: list[str], inputs: str
) -> TrainingRecord:
    item = fitter.item
    return TrainingRecord(
        tables=[table.model_copy(update={"path": files.canonical(table.path)}) for table in item.data],
        data_sha256=tables,
        inputs_sha256=inputs,
        settings=item.model_dump(include=Recipe.model_fields.keys() - {"data", *Model.model_fields}),
        recipe=asdict(fitter.hyperparameters),
        runtime=fitter.backbone.runtime.name,
        libraries={name: version(name) for name in LIBRARIES},
        epoch=fitted.epoch,
        splits=dict(sorted(Counter(assigned).items())),
        left_out=data.left_out,
        augmentation=fitted.augmented.record,
        learning_curve=fitted.curve,
    )
