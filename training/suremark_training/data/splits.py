"""Divide responses into parts that share no student and no identical response."""

import hashlib
import json
import secrets
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold

from suremark.errors import Damaged, Missing, SuremarkError
from suremark.store import Store
from suremark.store.manifest import SPLITS, Manifest

TENTHS = ["fit"] * 7 + ["choose"] + ["judge"] * 2
UNFITTED = ["judge", "unused", ""]  # the splits whose labels had no part in a version


@dataclass(frozen=True)
class Part:
    """One model's rows: fitted on `fit`, with its choices made on `choose`, and judged on `judge`."""

    fit: np.ndarray
    choose: np.ndarray
    judge: np.ndarray

    @property
    def unseen(self) -> np.ndarray:
        """The rows that this model predicts. With folds, the other models predict its `choose` rows."""
        return np.setdiff1d(np.union1d(self.choose, self.judge), self.fit)


def default_folds(rows: int) -> int:
    """With folds, the model that ships learns from every row. A large item loses little by having fewer."""
    return 5 if rows < 5_000 else 3


def link(*keys: Sequence[str]) -> np.ndarray:
    """A group number for each row. Rows that share a value of any key, directly or not, share a group."""
    count = len(keys[0])
    edges = []
    for values in keys:
        first: dict[str, int] = {}
        edges += [(row, first.setdefault(value, row) if value else row) for row, value in enumerate(values)]
    graph = coo_array((np.ones(len(edges)), tuple(np.array(edges).T)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def stratified_folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """A fold for each row. Groups stay whole, and the folds share out each row's rarest level evenly."""
    if len(np.unique(groups)) < folds:
        raise SuremarkError(
            f"The responses come from only {len(np.unique(groups))} distinct students or answers, and cannot be "
            f"split {folds} ways. Add responses, or check the student column."
        )
    codes = labels + np.arange(labels.shape[1]) * (np.nanmax(labels) + 1)
    _, inverse, counts = np.unique(codes, return_inverse=True, return_counts=True)
    frequency = np.where(np.isnan(codes), np.inf, counts[inverse])
    strata = inverse[np.arange(len(labels)), frequency.argmin(1)]
    if np.bincount(strata).max() < folds:  # too few to stratify
        strata[:] = 0
    fold = np.zeros(len(labels), int)
    with warnings.catch_warnings(action="ignore"):  # that a rare level cannot reach every fold
        dealt = StratifiedGroupKFold(folds, shuffle=True, random_state=seed).split(labels, strata, groups)
        for number, (_, rows) in enumerate(dealt):
            fold[rows] = number
    return fold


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
    dealt = stratified_folds(labels[representative], groups[representative], len(names), seed)
    splits[representative] = np.array(names, dtype=object)[dealt]
    of_group = dict(zip(groups[representative], splits[representative], strict=True))
    if earlier is not None and _judging(earlier) == _judging(names):
        for name in reversed(dict.fromkeys(names)):  # where a new row joins two groups, fitting wins
            of_group |= dict.fromkeys(groups[(earlier == name) & np.isin(groups, groups[representative])], name)

    for row, group in enumerate(groups):
        name = of_group.get(group, "fit")
        splits[row] = name if representative[row] or name == "fit" else f"with {name}" if folds else "unused"
    return splits


def _judging(splits: Iterable[str]) -> set[str]:
    """The splits whose rows are judged, which tell one scheme from another."""
    return {name for name in splits if name.startswith(("fold", "judge"))}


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


def earlier_splits(store: Store, latest: Manifest | None, ids: np.ndarray) -> tuple[str, np.ndarray | None]:
    """The salt and the splits that a new version takes over from the latest one, where that has them whole.

    With one salt, the held-out rows of an item's versions can be paired.
    """
    if latest:
        with suppress(Damaged, Missing):
            return json.loads(store.read(latest, SPLITS))["salt"], stored_splits(store, latest, ids)
    return secrets.token_hex(16), None


def hashed_ids(salt: str, ids: Iterable[str]) -> np.ndarray:
    """What the store keeps in place of ids."""
    return np.array([hashlib.sha256(f"{salt}{name}".encode()).hexdigest()[:24] for name in ids], dtype=object)


def splits_file(salt: str, ids: np.ndarray, splits: np.ndarray) -> bytes:
    return json.dumps({"salt": salt, "rows": dict(sorted(zip(hashed_ids(salt, ids), splits, strict=True)))}).encode()


def stored_splits(store: Store, manifest: Manifest, ids: np.ndarray) -> np.ndarray:
    """Each id's split in a stored version, or "" where that version did not have it."""
    stored = json.loads(store.read(manifest, SPLITS))
    return np.array([stored["rows"].get(name, "") for name in hashed_ids(stored["salt"], ids)], dtype=object)
