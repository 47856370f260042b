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
from suremark.screening import Screen, Screened
from suremark_training.labels import Labelled, rater_columns, read_labels
from suremark_training.splits import link

LEAST_PER_LEVEL = 5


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
    problems: list[str] = []
    content = wanted({item.content: getattr(item.columns, item.content)})
    student = wanted({"student": item.columns.student})
    named = student if item.columns.student != "student" else {}
    rows: list[Labelled] = []
    for number, table in enumerate(item.data):
        # Later tables come from live scoring, where there may be no second rater and no subgroups.
        required = {**content, **named, **({} if number else rater_columns(item))}
        whole = number == 0 if table.representative is None else table.representative
        for row in read_labels(item, table.path, problems, required, {**student, "read_behind": ["read_behind"]}):
            rows.append(replace(row, representative=whole or _read_behind(row, problems)))
    places: dict[str, Labelled] = {}
    for row in rows:
        if row.id and (earlier := places.setdefault(row.id, row)).row.table != row.row.table:
            problems.append(f"{row.row.place}: the id is the same as in {earlier.row.place}. Keep one of them.")
    for source, _, problem in with_images((row.row for row in rows), most=0):
        if problem:
            problems.append(f"{source.place}: {problem}. Fix or remove the row.")
    refuse(problems)
    check_levels(item, np.array([row.first for row in rows]).reshape(len(rows), len(item.traits)))
    return rows


def load_dataset(item: Item, rows: list[Labelled], screen: Screen) -> tuple[Dataset, Counter[str]]:
    """The rows that the model can learn from, and a count of the others by reason."""
    problems, kept = [], []
    left_out: Counter[str] = Counter()
    for row, screened in _screened(item, rows, screen):
        if screened.error:
            problems.append(f"{row.row.place}: {screened.error}. Fix or remove the row.")
        elif screened.input is None or np.isnan(row.first).all():
            left_out[screened.reason or "no_label"] += 1
        else:
            alert = item.kind == "text" and needs_a_reader(screened.input.text, item.alerts)
            kept.append((row, screened.input, "alert" if alert else screened.reason))
    refuse(problems)
    labels = np.array([[row.first, row.second] for row, _, _ in kept]).reshape(-1, 2, len(item.traits))
    check_levels(item, labels[:, 0])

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


def check_levels(item: Item, labels: np.ndarray, least: int = LEAST_PER_LEVEL, among: str = "") -> None:
    scarce = [
        f"level {level} of {name} has {count}"
        for t, (name, levels) in enumerate(item.levels.items())
        for k, level in enumerate(levels)
        if (count := int((labels[:, t] == k).sum())) < least
    ]
    if scarce:
        raise SuremarkError(
            f"{item.id} needs at least {least} scored responses at each level{among}, but {', and '.join(scarce)}. "
            "Add such responses, or merge the level with another."
        )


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


def _screened(item: Item, rows: list[Labelled], screen: Screen) -> Iterator[tuple[Labelled, Screened]]:
    screened = chain.from_iterable(map(screen, response_batches(responses_of(item, rows))))
    return zip(rows, screened, strict=True)


def _read_behind(row: Labelled, problems: list[str]) -> bool:
    cell = level_key(row.row.cells.get("read_behind", ""))
    if cell not in ("true", "yes", "1.0", "false", "no", "0.0", ""):
        problems.append(f"{row.row.place}: read_behind must be true or false, as in the scores file.")
    return cell in ("true", "yes", "1.0")


def identity(x: Any) -> str:
    """The same for responses that differ only in case and punctuation, or in their file's format."""
    return words(x.text) or x.text if hasattr(x, "text") else hashlib.sha256(x.pixels.tobytes()).hexdigest()
