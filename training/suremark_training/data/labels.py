"""Read human scores from a table."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from suremark.inputs.responses import Ids, wanted
from suremark.inputs.tables import Row, Wanted, read_table
from suremark.items import Rubric, Trait
from suremark.names import level_key

NO_LABEL = {"", "na", "n/a", "nan", "null"}  # as R, pandas and databases write a missing value
SHOWN_CHARACTERS = 20


@dataclass(frozen=True)
class Labelled:
    row: Row
    id: str
    first: list[float]  # by trait, the level's position, or NaN
    second: list[float]
    subgroups: dict[str, str]
    representative: bool = True


class Levels:
    """Finds one trait's levels, however they were typed."""

    def __init__(self, name: str, trait: Trait) -> None:
        self._name, self._levels = name, trait.levels
        self._known: dict[str, float] = dict.fromkeys(NO_LABEL, math.nan)
        self._known |= {level_key(level): position for position, level in enumerate(trait.levels)}
        self._known |= {level: position for position, level in enumerate(trait.levels)}  # the usual spelling, quickly

    def position(self, cell: str, row: Row, problems: list[str]) -> float:
        key = cell if cell in self._known else level_key(cell)
        if key not in self._known:
            # A misplaced cell could hold a student's answer, so only a single short word is quoted.
            shown = repr(cell) if len(cell) <= SHOWN_CHARACTERS and len(cell.split()) == 1 else "the value"
            problems.append(
                f"{row.place}: {shown} is not a level of {self._name}. "
                f"Use one of {', '.join(self._levels)}, or leave the cell empty."
            )
        return self._known.get(key, math.nan)


def read_labels(
    item: Rubric,
    table: str,
    problems: list[str],
    required: Wanted,
    optional: Wanted,
    encoding: str = "utf-8",
    ids: Ids | None = None,
) -> Iterator[Labelled]:
    """Yield each row, adding what is wrong with it to `problems`. Pass `ids` to check them across several tables."""
    traits = {name: Levels(name, trait) for name, trait in item.traits.items()}
    required = {**wanted({"id": item.columns.id}), **{f"first:{name}": [name] for name in traits}, **required}
    ids = ids or Ids()
    for row in read_table(table, required, {**rater_columns(item), **optional}, encoding):
        problems += ids.problems(row, row.cells["id"].strip())
        first, second = (
            [levels.position(row.cells.get(f"{rater}:{name}", ""), row, problems) for name, levels in traits.items()]
            for rater in ("first", "second")
        )
        subgroups = {name: row.cells.get(f"subgroup:{name}", "").strip() for name in item.subgroups}
        yield Labelled(row, row.cells["id"].strip(), first, second, subgroups)


def rater_columns(item: Rubric) -> Wanted:
    """The columns beyond the first rater's that the item names: second raters and subgroups."""
    seconds = {f"second:{name}": [trait.second_rater] for name, trait in item.traits.items() if trait.second_rater}
    return seconds | {f"subgroup:{name}": [name] for name in item.subgroups}
