"""Divide responses into parts that share no student and no identical response."""

import hashlib
import json
import secrets
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold

from suremark.errors import SuremarkError
from suremark.manifest import SPLITS, Manifest
from suremark.store import Store

FOLDS_BELOW = 1_000
DEFAULT_FOLDS = 5
TENTHS = ["fit"] * 7 + ["choose"] + ["judge"] * 2
UNFITTED = ["judge", "unused", ""]  # the splits whose labels had no part in a version


@dataclass(frozen=True)
class Part:
    """One model's rows: fitted on `fit`, with its choices made on `choose`, and judged on `judge`."""

    fit: np.ndarray
    choose: np.ndarray
    judge: np.ndarray


def link(*keys: Sequence[str]) -> np.ndarray:
    """A group number for each row. Rows that share a value of any key, even at a remove, share a group."""
    count = len(keys[0])
    edges = []
    for values in keys:
        first: dict[str, int] = {}
        edges += [(row, first.setdefault(value, row) if value else row) for row, value in enumerate(values)]
    graph = coo_array((np.ones(len(edges)), tuple(np.array(edges).T)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def deal(labels: np.ndarray, groups: np.ndarray, hands: int, seed: int) -> np.ndarray:
    """Deal whole groups into `hands`, spreading each row's rarest level evenly."""
    if len(np.unique(groups)) < hands:
        raise SuremarkError(
            f"The responses come from only {len(np.unique(groups))} distinct students or answers, and cannot be "
            f"split {hands} ways. Add responses, or check the student column."
        )
    codes = labels + np.arange(labels.shape[1]) * (np.nanmax(labels) + 1)
    _, inverse, counts = np.unique(codes, return_inverse=True, return_counts=True)
    frequency = np.where(np.isnan(codes), np.inf, counts[inverse])
    strata = inverse[np.arange(len(labels)), frequency.argmin(1)]
    if np.bincount(strata).max() < hands:  # too few to stratify
        strata[:] = 0
    hand = np.zeros(len(labels), int)
    with warnings.catch_warnings(action="ignore"):  # that a rare level cannot reach every hand
        dealt = StratifiedGroupKFold(hands, shuffle=True, random_state=seed).split(labels, strata, groups)
        for number, (_, rows) in enumerate(dealt):
            hand[rows] = number
    return hand


def assign(
    labels: np.ndarray,
    groups: np.ndarray,
    representative: np.ndarray,
    folds: int,
    seed: int,
    earlier: np.ndarray | None = None,
) -> np.ndarray:
    """Each row's split: `fit`, `choose` or `judge`, or with folds, `fold 1` and so on.

    A row that is not representative is only ever fitted on. It is `with fold 1` where it must be left out with that
    fold, and `unused` where its group is held out for good. `earlier` splits are kept if they are of the same scheme.
    """
    names = [f"fold {k + 1}" for k in range(folds)] or TENTHS
    splits = np.full(len(labels), "fit", dtype=object)
    dealt = deal(labels[representative], groups[representative], len(names), seed)
    splits[representative] = np.array(names, dtype=object)[dealt]
    of_group = dict(zip(groups[representative], splits[representative], strict=True))
    if earlier is not None and {name for name in earlier if name.startswith(("fold", "judge"))} == set(names) - {
        "fit",
        "choose",
    }:
        for name in reversed(dict.fromkeys(names)):  # where a new row joins two groups, fitting wins
            of_group |= dict.fromkeys(groups[(earlier == name) & np.isin(groups, groups[representative])], name)

    for row, group in enumerate(groups):
        name = of_group.get(group, "fit")
        splits[row] = name if representative[row] or name == "fit" else f"with {name}" if folds else "unused"
    return splits


def parts(splits: np.ndarray) -> list[Part]:
    """With folds, each fold is judged by a model whose choices are made on the other folds' out-of-fold predictions."""
    folds = sorted({name for name in splits if name.startswith("fold")})
    if not folds:
        found = [Part(*(np.flatnonzero(splits == name) for name in ("fit", "choose", "judge")))]
    else:
        found = [
            Part(
                fit=np.flatnonzero(~np.isin(splits, [fold, f"with {fold}"])),
                choose=np.flatnonzero(np.isin(splits, folds) & (splits != fold)),
                judge=np.flatnonzero(splits == fold),
            )
            for fold in folds
        ]
    if not all(len(rows) for part in found for rows in vars(part).values()):
        raise SuremarkError("Too many responses share a student or an answer to hold some out. Add other responses.")
    return found


def split_manifest(ids: Sequence[str], splits: np.ndarray) -> dict[str, object]:
    salt = secrets.token_hex(16)
    return {"salt": salt, "rows": dict(sorted(zip((_hashed(salt, name) for name in ids), splits, strict=True)))}


def stored_splits(store: Store, manifest: Manifest, ids: np.ndarray) -> np.ndarray:
    """Each id's split in a stored version, or "" where that version did not have it."""
    stored = json.loads(store.read(manifest, SPLITS))
    return np.array([stored["rows"].get(_hashed(stored["salt"], name), "") for name in ids], dtype=object)


def _hashed(salt: str, response_id: str) -> str:
    return hashlib.sha256(f"{salt}{response_id}".encode()).hexdigest()[:24]
