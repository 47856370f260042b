"""Guess an item file from a vendor's table. The guesses are for a person to read over."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

import yaml

from suremark.errors import SuremarkError
from suremark.inputs.tables import column_names, read_table
from suremark.kinds import DRAWING, TEXT
from suremark.names import column_key, level_key
from suremark_training.data.labels import NO_LABEL

MOST_LEVELS = 12
LONGEST_LEVEL = 30
IMAGE = re.compile(r"\.(png|jpe?g|webp|tiff?|gif|bmp|hei[cf])$", re.IGNORECASE)
SUBGROUP = re.compile(r"age|gender|sex|race|ethnicity|gradelevel|school|district|language|ell?|iep|ses|frl")
NOT_A_TRAIT = re.compile(r".*(date|time|id)|form|split|rater|scorer|readbehind")
# Common rubric words, from the lowest level to the highest.
RANKED = [
    *("no", "false", "absent", "incorrect", "none", "novice", "beginning", "low", "below basic", "emerging"),
    *("partial", "basic", "developing", "approaching", "medium", "proficient", "meets", "high", "advanced"),
    *("exceeds", "exemplary", "correct", "present", "true", "yes"),
]

Columns = dict[str, list[str]]


def draft_item(table: str, out: str, encoding: str) -> str:
    """The text of an item file that is to be saved as `out`."""
    names = column_names(table, encoding)
    rows = list(read_table(table, {name: [name] for name in names}, encoding=encoding))
    if not rows:
        raise SuremarkError(f"{table} holds no responses.")
    columns = {name: [row.cells[name].strip() for row in rows] for name in names}

    image = next((name for name in names if 2 * sum(map(bool, map(IMAGE.search, columns[name]))) > len(rows)), None)
    content = image or max(names, key=lambda name: (column_key(name) == "text", sum(map(len, set(columns[name])))))
    del columns[content]
    unique = [name for name, cells in columns.items() if 10 * len(set(cells)) > 9 * len(cells)]
    id_column = max(
        unique, key=lambda n: (column_key(n) == "id", "id" in n.lower(), "student" not in n.lower()), default=""
    )
    if not id_column:
        raise SuremarkError(f"{table} has no column that tells its responses apart. Add one named id.")
    del columns[id_column]
    student = next(
        (name for name in columns if re.fullmatch(r"(student|pupil|child)(id|number)?", column_key(name))), None
    )
    subgroups = [name for name in columns if SUBGROUP.fullmatch(column_key(name))]
    traits = _traits({name: cells for name, cells in columns.items() if name not in (student, *subgroups)})
    if not traits:
        raise SuremarkError(f"{table} has no column of scores: one with 2 to {MOST_LEVELS} short values. Add one.")

    local = "://" not in table and "://" not in out
    path = os.path.relpath(table, os.path.dirname(out) or ".") if local else table
    kind = DRAWING if image else TEXT
    roles = {"id": id_column, kind.columns[0]: content, "student": student}
    item: dict[str, Any] = {
        "id": re.sub(r"[^A-Za-z0-9]+", "-", PurePath(table).stem).strip("-").lower()[:100] or "item",
        "kind": kind.name,
        "data": path if encoding == "utf-8" else {"path": path, "encoding": encoding},
        "columns": {role: name for role, name in roles.items() if name and column_key(name) != role},
        "traits": traits,
        "subgroups": subgroups,
    }
    body = yaml.safe_dump(
        {k: v for k, v in item.items() if v}, sort_keys=False, allow_unicode=True, default_flow_style=None
    )
    return (
        "# A draft. Remove any trait that is not a score, and check that levels run from lowest to highest.\n"
        f"# Where levels say `ordered: false` but do have an order, sort them and remove that.\n{body}"
    )


def _traits(columns: Columns) -> dict[str, dict[str, Any]]:
    traits: dict[str, dict[str, Any]] = {}
    for name, cells in columns.items():
        levels = _levels(cells)
        if not 2 <= len(levels) <= MOST_LEVELS or NOT_A_TRAIT.fullmatch(column_key(name)):
            continue
        if max(map(len, levels)) > LONGEST_LEVEL:
            continue
        # score and score2, or rater1 and rater2; but not category1 and category2, which are traits of their own.
        key = column_key(name)
        stem = key.removesuffix("2")
        first = next((t for t in traits if column_key(t) in (stem, f"{stem}1")), None) if stem != key else None
        if (
            first
            and (column_key(first) == stem or re.search("score|rater|read|human", stem))
            and f"{stem}3" not in map(column_key, columns)
        ):
            traits[first] = _scale(_levels(columns[first] + cells)) | {"second_rater": name}
        else:
            traits[name] = _scale(levels)
    return traits


def _levels(cells: Iterable[str]) -> list[str]:
    """One spelling of each: the shortest."""
    spellings = {level_key(cell): cell for cell in sorted(set(cells), key=lambda cell: (len(cell), cell), reverse=True)}
    return [cell for key, cell in spellings.items() if key not in NO_LABEL]


def _scale(levels: list[str]) -> dict[str, Any]:
    for rank in (float, RANKED.index):
        try:
            return {"levels": sorted(levels, key=lambda level: rank(level_key(level)))}
        except ValueError:
            continue
    return {"levels": sorted(levels), "ordered": False}
