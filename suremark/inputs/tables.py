"""Read a table row by row, every cell as the text that the user typed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from suremark.errors import SuremarkError
from suremark.inputs.formats import HEADER_WITHIN, Lines, read_lines
from suremark.names import column_key

LISTED_PROBLEMS = 20

# For each field, the column names that may hold it, the preferred one first.
Wanted = Mapping[str, Sequence[str]]


@dataclass
class Row:
    table: str
    number: int  # as a spreadsheet shows it
    cells: dict[str, str]  # by field; an optional field whose column is absent is left out

    @property
    def place(self) -> str:
        return f"{self.table}, row {self.number}"


def read_table(
    location: str, required: Wanted, optional: Wanted | None = None, encoding: str = "utf-8"
) -> Iterator[Row]:
    """Yield the rows under the header, passing over empty ones."""
    wanted = {**required, **(optional or {})}

    def fields_found(rows: Sequence[Sequence[str]]) -> int:
        return max((len(_places([column_key(cell) for cell in row], required)) for row in rows), default=0)

    with read_lines(location, encoding, fields_found) as lines:
        header, places = _find_header(lines, location, required, wanted)
        for number, cells in lines:
            if not "".join(cells).strip():
                continue
            if len(cells) != len(header):
                if "".join(cells[len(header) :]).strip():
                    raise SuremarkError(
                        f"{location}, row {number} has more cells than the header. "
                        "Put quotes around any value that holds the separator."
                    )
                cells = [*cells, *[""] * (len(header) - len(cells))]
            fields = {field: cells[place] for field, place in places.items()}
            if "text" in fields:  # saving a file on Windows changes the line breaks inside answers too
                fields["text"] = fields["text"].replace("\r\n", "\n")
            yield Row(location, number, fields)


def column_names(location: str, encoding: str) -> list[str]:
    """The header of a table whose columns are not known: the first of its fullest rows."""

    def regularity(rows: Sequence[Sequence[str]]) -> int:
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    with read_lines(location, encoding, regularity) as lines:
        top = [[cell.strip() for cell in cells] for _, cells in islice(lines, HEADER_WITHIN)]
    # The first cell is not counted: pandas and R leave it empty above their row numbers.
    names = [name for name in max(top, key=lambda cells: sum(map(bool, cells[1:])), default=[]) if name]
    if len(names) < 3:
        raise SuremarkError(f"{location} needs a header, with columns for an id, a response and a score.")
    return names


def listed(problems: Sequence[str], most: int | None = LISTED_PROBLEMS) -> str:
    """Some of each sort, so that a hundred of one do not hide another."""
    seen: Counter[str] = Counter()
    shown = []
    for problem in problems:
        seen[sort := problem.rpartition(" ")[2]] += 1  # each sort ends in its own advice
        if most is None or seen[sort] <= most:
            shown.append(problem)
    return "\n".join(shown + [f"... and {len(problems) - len(shown)} more like these."] * (len(shown) < len(problems)))


def refuse(problems: Sequence[str], most: int | None = LISTED_PROBLEMS) -> None:
    """Report a table's problems together, if it has any."""
    if problems:
        raise SuremarkError(listed(problems, most))


def _find_header(lines: Lines, location: str, required: Wanted, wanted: Wanted) -> tuple[list[str], dict[str, int]]:
    missing = list(required)
    for _, values in islice(lines, HEADER_WITHIN):
        header = [column_key(value) for value in values]
        places = _places(header, wanted)
        if places.keys() >= required.keys():
            for field, place in places.items():
                if header.count(header[place]) > 1:
                    raise SuremarkError(f"{location} has two columns named {wanted[field][0]!r}. Rename one.")
            return header, places
        missing = min(missing, [field for field in required if field not in places], key=len)
    # The headers that were found are not listed: in a file without any, they would be a student's answer.
    names = ", ".join(repr(required[field][0]) for field in missing)
    raise SuremarkError(f"{location} has no column {names}. Add it, or give its name in the item file.")


def _places(header: Sequence[str], wanted: Wanted) -> dict[str, int]:
    found = {field: [header.index(key) for key in map(column_key, wanted[field]) if key in header] for field in wanted}
    return {field: places[0] for field, places in found.items() if places}
