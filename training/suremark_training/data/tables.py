"""Read an item's tables of scored responses, and find what is wrong with them. This needs no model."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from suremark import files
from suremark.errors import SuremarkError
from suremark.inputs.responses import Ids, wanted, with_images
from suremark.inputs.tables import read_table, refuse
from suremark.items import Item, Rubric, Table
from suremark.names import level_key
from suremark.results import Response
from suremark.store import Manifest
from suremark_training.data.labels import Labelled, rater_columns, read_labels

LEAST_PER_LEVEL = 5


def read_tables(item: Item) -> list[Labelled]:
    """Every row of the item's tables, or one error that lists what is wrong with them."""
    rows, problems = scan_tables(item)
    refuse(problems)
    refuse(scarce_levels(item, first_labels(item, rows)))
    return rows


def scan_tables(item: Item) -> tuple[list[Labelled], list[str]]:
    """The rows whose responses can be found, and every problem."""
    problems: list[str] = []
    student = wanted({"student": item.columns.student})
    named = student if item.columns.student != "student" else {}
    rows: list[Labelled] = []
    ids = Ids()
    for number, table in enumerate(item.data):
        # Later tables come from live scoring, where there may be no second rater and no subgroups.
        required = {**wanted(item.response_columns), **named, **({} if number else rater_columns(item))}
        whole = number == 0 if table.representative is None else table.representative
        optional = {**student, "read_behind": ["read_behind"]}
        for row in read_labels(item, table.path, problems, required, optional, table.encoding or "utf-8", ids):
            rows.append(replace(row, representative=whole or _read_behind(row, problems)))
    found = []
    for row, (_, _, problem) in zip(rows, with_images((row.row for row in rows), most=0), strict=True):
        if problem:
            problems.append(f"{row.row.place}: {problem}. Fix or remove the row.")
        else:
            found.append(row)
    return found, problems


def first_labels(item: Rubric, rows: Sequence[Labelled]) -> np.ndarray:
    return np.array([row.first for row in rows]).reshape(len(rows), len(item.traits))


def scarce_levels(item: Rubric, labels: np.ndarray, least: int = LEAST_PER_LEVEL, among: str = "") -> list[str]:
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


def responses_of(item: Rubric, rows: Iterable[Labelled]) -> Iterator[Response]:
    for row, image, problem in with_images(row.row for row in rows):
        if problem:
            raise SuremarkError(f"{row.place}: {problem}. Fix or remove the row.")
        yield Response(row.cells["id"].strip(), item.id, image, row.cells.get("text"))


def table_hashes(tables: Sequence[Table]) -> list[str]:
    hashes = []
    for table in tables:
        with files.reading(table.path) as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]
    return hashes


def unchanged_rows(manifest: Manifest) -> Iterator[dict[str, str]]:
    """The id and the response of each row in those of a version's tables that are still as it was trained on them."""
    columns = wanted(manifest.info().columns)
    for table, sha256 in zip(manifest.training.tables, manifest.training.data_sha256, strict=True):
        with suppress(SuremarkError):  # the store may be far from where it was trained
            if table_hashes([table]) == [sha256]:
                yield from (row.cells for row in read_table(table.path, columns, encoding=table.encoding or "utf-8"))


def _read_behind(row: Labelled, problems: list[str]) -> bool:
    cell = level_key(row.row.cells.get("read_behind", ""))
    if cell not in ("true", "yes", "1.0", "false", "no", "0.0", ""):
        problems.append(f"{row.row.place}: read_behind must be true or false, as in the scores file.")
    return cell in ("true", "yes", "1.0")
