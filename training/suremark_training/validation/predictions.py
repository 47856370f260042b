"""Export the judged rows behind a version's report, so that anyone can compute it again."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from suremark.files.outputs import check_output, write_table
from suremark.inputs.responses import wanted
from suremark.inputs.tables import read_table
from suremark.results import Reason
from suremark.scoring.confidence import by_trait
from suremark.store import Manifest, Store
from suremark_training.data.splits import hashed_ids
from suremark_training.data.tables import unchanged_rows
from suremark_training.validation.held_out import HeldOut

Column = tuple[type, Sequence[Any]]


def write_predictions(
    store: Store, manifest: Manifest, out: str, tables: Sequence[str] = (), encoding: str = "utf-8"
) -> tuple[int, int]:
    """Returns the number of rows, and how many of them have an id.

    The store has only hashes of ids. The ids themselves come from `tables`, or else from the item's own tables.
    """
    inputs = [*tables, *(table.path for table in manifest.training.tables)]
    check_output(out, inputs, lambda columns: {"id_hash", "id_salt", "held_out_fold"}.issubset(columns))
    held_out, column = HeldOut.stored(store, manifest), wanted({"id": manifest.item.columns.id})
    given = (row.cells for table in tables for row in read_table(table, column, encoding=encoding))
    ids = [row["id"].strip() for row in (given if tables else unchanged_rows(manifest))]
    by_hash = dict(zip(hashed_ids(held_out.salt, ids), ids, strict=True))

    columns = {"id": (str, [by_hash.get(name) for name in held_out.ids]), **dict(_columns(held_out, manifest))}
    judged = np.flatnonzero(held_out.judged).tolist()
    rows = ({name: values[row] for name, (_, values) in columns.items()} for row in judged)
    write_table(out, {name: python_type for name, (python_type, _) in columns.items()}, rows)
    return len(judged), sum(held_out.ids[row] in by_hash for row in judged)


def _columns(held_out: HeldOut, manifest: Manifest) -> Iterator[tuple[str, Column]]:
    """Those that a scores file has too are named and filled as they are there."""
    replayed, count, rubric = held_out.replay(manifest.threshold), len(held_out.ids), manifest.item
    scored = replayed.reasons == Reason.NONE
    yield "id_hash", (str, held_out.ids.tolist())
    yield "id_salt", (str, [held_out.salt] * count)
    yield "student_group", (int, held_out.groups.tolist())
    yield "held_out_fold", (int, (held_out.models + 1).tolist())
    yield "decision", (str, [reason.decision.value for reason in replayed.reasons])
    yield "reason", (str, [reason.value or None for reason in replayed.reasons])
    yield "confidence", (float, replayed.confidence.tolist())
    probabilities = by_trait(replayed.probabilities, [len(levels) for levels in rubric.levels.values()])
    for t, (name, levels) in enumerate(rubric.levels.items()):
        engine, (first, second) = replayed.levels[:, t], held_out.labels[:, t].T
        positions = {
            name: np.where(scored, engine, np.nan),
            f"{name}_suggested": engine,
            f"{name}_first_rater": first,
            f"{name}_second_rater": second,
            f"{name}_final": np.where(scored, engine, second),
        }
        for title, values in positions.items():
            yield title, (str, [None if np.isnan(k) else levels[int(k)] for k in values.tolist()])
        for level, values in zip(levels, probabilities[t].T, strict=True):
            yield f"{name}_p_{level}", (float, values.tolist())
    for name, values in zip(rubric.subgroups, held_out.subgroups.T, strict=True):
        yield f"subgroup_{name}", (str, values.tolist())
