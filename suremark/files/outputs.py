"""Write a table, by its extension. It appears only once it is whole, and destroys no table of another sort."""

import codecs
import csv
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import PurePath
from typing import Any, BinaryIO

from suremark import files
from suremark.errors import Missing, SuremarkError, Taken

Rows = Iterable[Mapping[str, Any]]
Schema = Mapping[str, type]

MOST_HEADER_BYTES = 2**20

# What a spreadsheet would run as a formula, with any quotes that we or the user put before it.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?")


def check_output(location: str, inputs: Sequence[str], is_own: Callable[[Sequence[str]], bool] | None) -> None:
    """Raises Taken if a file is there whose columns `is_own` does not accept. With None, any file may be replaced."""
    suffix = _suffix(location)
    if files.canonical(location) in map(files.canonical, inputs):
        raise SuremarkError(f"{location} is also an input. Choose another name for the output.")
    files.check_replaceable(location)
    if is_own and holds_anything(location) and not is_own(_header(location, suffix)):
        raise Taken(f"{location} already exists, and is not a table that this command writes. Choose another name.")


def holds_anything(location: str) -> bool:
    try:
        return bool(files.read(location, 1))
    except Missing:
        return False


def write_table(location: str, schema: Schema, rows: Rows) -> None:
    write = _WRITERS[_suffix(location)]
    with files.writing(location) as file:
        write(file, schema, rows)


def unquote(cell: str) -> str:
    """Undo the quote that keeps a CSV cell from being run as a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _suffix(location: str) -> str:
    if (suffix := PurePath(location).suffix.lower()) not in _WRITERS:
        raise SuremarkError(f"Cannot tell the format of {location}. End its name with {', '.join(_WRITERS)}.")
    return suffix


def _header(location: str, suffix: str) -> list[str]:
    """The columns of a table as it would be written here. Any other file has none."""
    try:
        if suffix == ".parquet":
            import pyarrow.parquet

            with files.reading(location) as file:
                return list(pyarrow.parquet.read_schema(file).names)
        line = files.read(location, MOST_HEADER_BYTES).partition(b"\n")[0].decode("utf-8-sig")
        return list(json.loads(line).keys() if suffix == ".jsonl" else map(unquote, next(csv.reader([line]))))
    except (ValueError, OSError, AttributeError, RecursionError, csv.Error):
        return []


def _cell(column: str, value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if column != "id" and isinstance(value, str) and _NEGATIVE.fullmatch(value):  # a level such as -1 is no formula
        return value
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _write_csv(file: BinaryIO, schema: Schema, rows: Rows) -> None:
    writer = csv.writer(codecs.getwriter("utf-8")(file))
    writer.writerow(schema)
    writer.writerows([_cell(column, row.get(column)) for column in schema] for row in rows)


def _write_json_lines(file: BinaryIO, schema: Schema, rows: Rows) -> None:
    for row in rows:
        file.write(json.dumps({column: row.get(column) for column in schema}).encode() + b"\n")


def arrow_schema(schema: Schema) -> Any:
    import pyarrow as pa

    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    return pa.schema({column: types[python_type] for column, python_type in schema.items()})


def _write_parquet(file: BinaryIO, schema: Schema, rows: Rows) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    arrow = arrow_schema(schema)
    remaining = iter(rows)
    with pyarrow.parquet.ParquetWriter(file, arrow) as writer:
        while group := list(islice(remaining, 4096)):
            writer.write_table(pa.Table.from_pylist(group, arrow))


_WRITERS = {".csv": _write_csv, ".jsonl": _write_json_lines, ".parquet": _write_parquet}
