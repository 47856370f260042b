"""Read a table row by row, every cell as the text that the user typed."""

import csv
import io
import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import PurePath
from typing import Any, BinaryIO

from suremark import storage
from suremark.errors import SuremarkError
from suremark.names import column_key

SEPARATORS = ",\t;|"
HEADER_WITHIN = 20  # rows; titles and notes may stand above the header
LISTED_PROBLEMS = 20

csv.field_size_limit(2**30)  # an over-long text is an error for its own row, not for the file

# For each field, the column names that may hold it, the preferred one first.
Wanted = Mapping[str, Sequence[str]]
Lines = Iterator[tuple[int, Sequence[Any]]]


@dataclass(frozen=True)
class Row:
    table: str
    number: int  # as a spreadsheet shows it
    cells: dict[str, str]  # by field; an optional field whose column is absent is left out

    @property
    def place(self) -> str:
        return f"{self.table}, row {self.number}"


def read_table(location: str, required: Wanted, optional: Wanted | None = None) -> Iterator[Row]:
    """Yield the rows under the header, passing over empty ones."""
    wanted = {**required, **(optional or {})}
    with storage.reading(location) as file:
        try:
            lines = _lines(file, location, required, wanted)
            header, places = _find_header(lines, location, required, wanted)
            for number, values in lines:
                cells = [_text(value) for value in values]
                if not any(cell.strip() for cell in cells):
                    continue
                if any(cell.strip() for cell in cells[len(header) :]):
                    raise SuremarkError(
                        f"{location}, row {number} has more cells than the header. "
                        "Put quotes around any value that holds the separator."
                    )
                cells += [""] * (len(header) - len(cells))
                yield Row(location, number, {field: cells[place] for field, place in places.items()})
        except UnicodeDecodeError:
            raise SuremarkError(f"{location} is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from None


def refuse(problems: Sequence[str]) -> None:
    """Report a table's problems together, if it has any."""
    if problems:
        more = [f"... and {len(problems) - LISTED_PROBLEMS} more."] if len(problems) > LISTED_PROBLEMS else []
        raise SuremarkError("\n".join([*problems[:LISTED_PROBLEMS], *more]))


def _lines(file: BinaryIO, location: str, required: Wanted, wanted: Wanted) -> Lines:
    match PurePath(location).suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            return _separated(file, location, required)
        case ".xlsx":
            return _sheet(file, location)
        case ".jsonl" | ".ndjson":
            return _json_lines(file, location, wanted)
        case ".parquet":
            return _parquet(file, location)
    raise SuremarkError(f"{location} is not a table. Use .csv, .tsv, .xlsx, .jsonl or .parquet.")


def _find_header(lines: Lines, location: str, required: Wanted, wanted: Wanted) -> tuple[list[str], dict[str, int]]:
    missing = list(required)
    for _, values in islice(lines, HEADER_WITHIN):
        header = [column_key(_text(value)) for value in values]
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


def _separated(file: BinaryIO, location: str, required: Wanted) -> Lines:
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    top = list(islice(text, HEADER_WITHIN))

    def fields_found(separator: str) -> int:
        rows = csv.reader(top, delimiter=separator, skipinitialspace=True)
        return max((len(_places([column_key(cell) for cell in row], required)) for row in rows), default=0)

    number = 0
    try:
        rows = csv.reader(chain(top, text), delimiter=max(SEPARATORS, key=fields_found), strict=True)
        for number, row in enumerate(rows, 1):
            yield number, row
    except csv.Error:
        raise SuremarkError(
            f'{location}, row {number + 1} has a stray or unclosed quote. Inside a quoted value, write " as "".'
        ) from None


def _sheet(file: BinaryIO, location: str) -> Lines:
    import openpyxl

    try:
        sheet = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets[0]
    except (zipfile.BadZipFile, KeyError, OSError):
        raise SuremarkError(f"{location} is not an xlsx workbook, or is damaged. Save it again.") from None
    sheet.reset_dimensions()  # some programs record the wrong extent
    return enumerate(sheet.iter_rows(values_only=True), 1)


def _json_lines(file: BinaryIO, location: str, wanted: Wanted) -> Lines:
    text = io.TextIOWrapper(file, encoding="utf-8-sig")

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        text.seek(0)
        for number, line in enumerate(text, 1):
            if line.strip():
                try:
                    yield number, {column_key(key): value for key, value in json.loads(line).items()}
                except (ValueError, AttributeError):
                    raise SuremarkError(f"{location}, row {number} is not a JSON object. Write one a line.") from None

    known = {column_key(name) for names in wanted.values() for name in names}
    header = sorted({key for _, record in records() for key in record if key in known})  # any line may omit a key
    yield 0, header
    for number, record in records():
        yield number, [record.get(key) for key in header]


def _parquet(file: BinaryIO, location: str) -> Lines:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(file)
        yield 0, table.schema_arrow.names
        batches = (zip(*(c.to_pylist() for c in batch.columns), strict=True) for batch in table.iter_batches(1024))
        yield from enumerate(chain.from_iterable(batches), 1)
    except (pyarrow.ArrowException, OSError):
        raise SuremarkError(f"{location} is not a Parquet file, or is damaged. Write it again.") from None


def _text(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else str(int(value)) if value.is_integer() else str(value)
    return "" if value is None else str(value)
