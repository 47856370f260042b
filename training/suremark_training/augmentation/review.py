"""The file of synthetic rows that a content expert reads, edits, and hands back."""

import csv
import io
from collections.abc import Sequence

from suremark.files.outputs import unquote, write_table
from suremark.inputs.tables import read_table, refuse
from suremark.items import Item
from suremark_training.augmentation.remedy import Synthetic
from suremark_training.data.labels import Levels

SCHEMA = {"method": str, "trait": str, "level": str, "text": str, "parents": str, "mix": float}


def write_synthetic(item: Item, rows: Sequence[Synthetic], location: str) -> None:
    cells = (vars(r) | {"level": item.levels[r.trait][r.level], "parents": _join(r.parents)} for r in rows)
    write_table(location, SCHEMA, cells)


def read_synthetic(item: Item, location: str) -> list[Synthetic]:
    """Rows whose level was emptied are passed over, like rows that were deleted."""
    traits = {name: Levels(name, trait) for name, trait in item.traits.items()}
    rows, problems = [], []
    required = {name: [name] for name in ("trait", "level", "text", "parents")}
    for row in read_table(location, required, {"method": ["method"], "mix": ["mix"]}):
        cells = {name: unquote(row.cells.get(name, "")).strip() for name in SCHEMA}
        parents = tuple(next(csv.reader([cells["parents"]], delimiter="|"), []))
        mix = None if cells["text"] else _share(cells["mix"])
        if cells["trait"] not in traits:
            problems.append(f"{row.place}: the trait is not one of {', '.join(traits)}.")
        elif not parents:
            problems.append(
                f"{row.place}: name the responses that it was made from, so that it can be split with them."
            )
        elif not cells["text"] and (mix is None or len(parents) != 2):
            problems.append(f"{row.place}: give a text, or two parents and a mix from 0 to 1.")
        elif (level := traits[cells["trait"]].position(cells["level"], row, problems)) >= 0:
            rows.append(Synthetic(cells["method"], cells["trait"], int(level), parents, cells["text"], mix))
    refuse(problems)
    return rows


def _join(ids: Sequence[str]) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter="|", lineterminator="").writerow(ids)
    return text.getvalue()


def _share(cell: str) -> float | None:
    try:
        share = float(cell.replace(",", "."))
    except ValueError:
        return None
    return share if 0 <= share <= 1 else None
