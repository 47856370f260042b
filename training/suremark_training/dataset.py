"""An item's scored responses, checked and ready for its backbone."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import Any

import numpy as np

from suremark import storage
from suremark.alerts import needs_a_reader, words
from suremark.batching import response_batches
from suremark.errors import SuremarkError
from suremark.inputs.responses import wanted, with_images
from suremark.inputs.tables import refuse
from suremark.items import Item
from suremark.names import level_key
from suremark.results import Response
from suremark.screening import Screen
from suremark_training.labels import Labelled, rater_columns, read_labels
from suremark_training.splits import link

LEAST_PER_LEVEL = 5
RARE = 5  # a level is rare when the commonest is more than this many times as common


@dataclass(frozen=True)
class Dataset:
    """Arrays with one entry for each response."""

    ids: np.ndarray
    inputs: np.ndarray  # of pages or passages
    labels: np.ndarray  # (responses, traits, 2 raters): a level's position, or NaN
    groups: np.ndarray  # responses of one group are never split up
    subgroups: np.ndarray  # (responses, subgroup columns)
    representative: np.ndarray  # whether it may set a threshold and judge, and not only be fitted on
    reasons: np.ndarray  # why it would be deferred whatever its confidence, or ""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: np.ndarray) -> "Dataset":
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    @property
    def first(self) -> np.ndarray:
        """The first rater's labels, which the engine is held to."""
        return self.labels[:, :, 0]


def read_tables(item: Item) -> list[Labelled]:
    """Every row of the item's tables, or one error that lists what is wrong with them. Needs no model."""
    rows, problems = scan_tables(item)
    refuse(problems)
    refuse(scarce_levels(item, np.array([row.first for row in rows]).reshape(len(rows), len(item.traits))))
    return rows


def scan_tables(item: Item) -> tuple[list[Labelled], list[str]]:
    """The rows whose responses can be found, and every problem."""
    problems: list[str] = []
    content = wanted({item.content: getattr(item.columns, item.content)})
    student = wanted({"student": item.columns.student})
    named = student if item.columns.student != "student" else {}
    rows: list[Labelled] = []
    for number, table in enumerate(item.data):
        # Later tables come from live scoring, where there may be no second rater and no subgroups.
        required = {**content, **named, **({} if number else rater_columns(item))}
        whole = number == 0 if table.representative is None else table.representative
        optional = {**student, "read_behind": ["read_behind"]}
        for row in read_labels(item, table.path, problems, required, optional, table.encoding or "utf-8"):
            rows.append(replace(row, representative=whole or _read_behind(row, problems)))
    places: dict[str, Labelled] = {}
    for row in rows:
        if row.id and (earlier := places.setdefault(row.id, row)).row.table != row.row.table:
            problems.append(f"{row.row.place}: the id is the same as in {earlier.row.place}. Keep one of them.")
    found = []
    for row, (_, _, problem) in zip(rows, with_images((row.row for row in rows), most=0), strict=True):
        if problem:
            problems.append(f"{row.row.place}: {problem}. Fix or remove the row.")
        else:
            found.append(row)
    return found, problems


def screen_rows(
    item: Item, rows: list[Labelled], screen: Screen, problems: list[str]
) -> tuple[list[tuple[Labelled, Any, str]], Counter[str]]:
    """The rows that a model can learn from, each with its input and any reason to defer it; and the others, counted."""
    kept, left_out = [], Counter[str]()
    results = chain.from_iterable(map(screen, response_batches(responses_of(item, rows))))
    for row, screened in zip(rows, results, strict=True):
        if screened.error:
            problems.append(f"{row.row.place}: {screened.error}. Fix or remove the row.")
        elif screened.input is None or np.isnan(row.first).all():
            left_out[screened.reason or "no_label"] += 1
        else:
            alert = item.kind == "text" and needs_a_reader(screened.input.text, item.alerts)
            kept.append((row, screened.input, "alert" if alert else screened.reason))
    return kept, left_out


def load_dataset(item: Item, rows: list[Labelled], screen: Screen) -> tuple[Dataset, Counter[str]]:
    problems: list[str] = []
    kept, left_out = screen_rows(item, rows, screen, problems)
    refuse(problems)
    labels = np.array([[row.first, row.second] for row, _, _ in kept]).reshape(-1, 2, len(item.traits))
    refuse(scarce_levels(item, labels[:, 0]))

    students = [row.row.cells.get("student", "").strip() for row, _, _ in kept]
    dataset = Dataset(
        ids=np.array([row.id for row, _, _ in kept], dtype=object),
        inputs=np.array([x for _, x, _ in kept], dtype=object),
        labels=labels.transpose(0, 2, 1),
        groups=link(students, [identity(x) for _, x, _ in kept]),
        subgroups=np.array([list(row.subgroups.values()) for row, _, _ in kept], dtype=object),
        representative=np.array([row.representative for row, _, _ in kept]),
        reasons=np.array([reason for _, _, reason in kept], dtype=object),
    )
    return dataset, left_out


def scarce_levels(item: Item, labels: np.ndarray, least: int = LEAST_PER_LEVEL, among: str = "") -> list[str]:
    scarce = [
        f"level {level} of {name} has {count}"
        for t, (name, levels) in enumerate(item.levels.items())
        for k, level in enumerate(levels)
        if (count := int((labels[:, t] == k).sum())) < least
    ]
    if not scarce:
        return []
    return [
        f"{item.id} needs at least {least} scored responses at each level{among}, but {', and '.join(scarce)}. "
        "Add such responses, or merge the level with another."
    ]


def rare_levels(labels: np.ndarray) -> list[int]:
    counts = np.bincount(labels[np.isfinite(labels)].astype(int))
    return np.flatnonzero((counts > 0) & (counts * RARE < counts.max(initial=0))).tolist()


def responses_of(item: Item, rows: Iterable[Labelled]) -> Iterator[Response]:
    for row, image, problem in with_images(row.row for row in rows):
        if problem:
            raise SuremarkError(f"{row.place}: {problem}. Fix or remove the row.")
        yield Response(row.cells["id"].strip(), item.id, image, row.cells.get("text"))


def table_hashes(item: Item) -> list[str]:
    hashes = []
    for table in item.data:
        with storage.reading(table.path) as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]
    return hashes


def _read_behind(row: Labelled, problems: list[str]) -> bool:
    cell = level_key(row.row.cells.get("read_behind", ""))
    if cell not in ("true", "yes", "1.0", "false", "no", "0.0", ""):
        problems.append(f"{row.row.place}: read_behind must be true or false, as in the scores file.")
    return cell in ("true", "yes", "1.0")


def identity(x: Any) -> str:
    """The same for responses that differ only in case and punctuation, or in their file's format."""
    return words(x.text) or x.text if hasattr(x, "text") else hashlib.sha256(x.pixels.tobytes()).hexdigest()
