"""The file formats that a table may have, each read as numbered lines of text cells."""

import codecs
import csv
import io
import json
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import PurePath
from typing import Any, BinaryIO, TextIO

from suremark import files
from suremark.errors import SuremarkError
from suremark.names import column_key
from suremark.results import encodable

SEPARATORS = ",\t;|"
HEADER_WITHIN = 20  # rows; titles and notes may stand above the header

csv.field_size_limit(2**30)  # an over-long text is an error for its own row, not for the file
warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which are not read

Lines = Iterator[tuple[int, Sequence[str]]]
# How much a file's first rows, split by one separator, look like the table that is wanted.
Fit = Callable[[Sequence[Sequence[str]]], int]


@contextmanager
def read_lines(location: str, encoding: str, fit: Fit) -> Iterator[Lines]:
    with files.reading(location) as file:
        try:
            match PurePath(location).suffix.lower():
                case ".csv" | ".tsv" | ".txt":
                    yield _separated(_decoded(file, encoding), location, fit)
                case ".jsonl" | ".ndjson":
                    yield _json_lines(_decoded(file, encoding), location)
                case ".xlsx":
                    yield _unless_damaged(_sheet(file), location, "an xlsx workbook")
                case ".parquet":
                    yield _unless_damaged(_parquet(file), location, "a Parquet file")
                case _:
                    raise SuremarkError(f"{location} is not a table. Use .csv, .tsv, .xlsx, .jsonl or .parquet.")
        except UnicodeError:
            raise SuremarkError(
                f"{location} is not {encoding.upper()} text. Save it as 'CSV UTF-8' or as xlsx, or name its encoding, "
                "as in --encoding cp1252 (Windows) or --encoding utf-16."
            ) from None


def _decoded(file: BinaryIO, encoding: str) -> TextIO:
    try:
        return io.TextIOWrapper(file, "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding, newline="")
    except LookupError:
        raise SuremarkError(f"There is no encoding {encoding!r}. Try cp1252, latin-1 or utf-16.") from None


def _separated(text: TextIO, location: str, fit: Fit) -> Lines:
    top, number = list(islice(text, HEADER_WITHIN)), 0
    try:
        dialects = (_dialect(top, separator) for separator in SEPARATORS)
        dialect = max(dialects, key=lambda options: fit(list(csv.reader(top, **options))))
        rows = csv.reader(chain(top, text), strict=True, **dialect)
        for number, row in enumerate(rows, 1):
            yield number, row
    except csv.Error:
        raise SuremarkError(
            f'{location}, row {number + 1} has a stray or unclosed quote. Inside a quoted value, write " as "".'
        ) from None


def _dialect(top: Sequence[str], separator: str) -> dict[str, Any]:
    spaced = all(f"{separator} " in line for line in top if separator in line)  # typed as in: 1, "It melts"
    return {"delimiter": separator, "skipinitialspace": spaced}


def _json_lines(text: TextIO, location: str) -> Lines:
    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        text.seek(0)
        for number, line in enumerate(text, 1):
            if line.strip():
                try:
                    yield number, {column_key(key): value for key, value in json.loads(line).items()}
                except (ValueError, AttributeError, RecursionError):
                    raise SuremarkError(f"{location}, row {number} is not a JSON object. Write one a line.") from None

    header = list(dict.fromkeys(key for _, record in records() for key in record))  # any line may omit a key
    yield 0, header
    for number, record in records():
        yield number, [encodable(_text(record.get(key))) for key in header]


def _unless_damaged(lines: Lines, location: str, expected: str) -> Lines:
    """These libraries raise many types of error for a damaged file, and their messages can quote it."""
    try:
        yield from lines
    except Exception:
        raise SuremarkError(f"{location} is not {expected}, or is damaged. Save it again.") from None


def _sheet(file: BinaryIO) -> Lines:
    import openpyxl
    from openpyxl.utils.escape import unescape

    def rows(computed: bool) -> Iterator[tuple[int, Any]]:
        sheet = openpyxl.load_workbook(file, read_only=True, data_only=computed).worksheets[0]
        sheet.reset_dimensions()  # some programs record the wrong extent
        yield from enumerate(sheet.iter_rows(), 1)

    def shown(cell: Any) -> str:
        text = unescape(_text(cell.value))
        padded = isinstance(cell.value, int | float) and re.fullmatch("0+", cell.number_format)
        return text.zfill(len(cell.number_format)) if padded else text  # an id such as 007, stored as a number

    results = rows(computed=True)  # read only if there is a formula
    for number, cells in rows(computed=False):
        if any(cell.data_type == "f" for cell in cells):
            computed = next(row for at, row in results if at == number)
            # A formula without a result is an answer that began with "=", and must not pass for an empty cell.
            cells = [
                typed if result.data_type == "e" or (result.value is None and result.data_type == "n") else result
                for typed, result in zip(cells, computed, strict=True)
            ]
        yield number, [shown(cell) for cell in cells]


def _parquet(file: BinaryIO) -> Lines:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(file)
    yield 0, table.schema_arrow.names
    batches = (zip(*(map(_text, c.to_pylist()) for c in b.columns), strict=True) for b in table.iter_batches(1024))
    yield from enumerate(chain.from_iterable(batches), 1)


def _text(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else str(int(value)) if value.is_integer() else str(value)
    return "" if value is None else str(value)
