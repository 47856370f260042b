"""Find the responses in a table or a folder of images."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import PurePath, PureWindowsPath

from suremark import files
from suremark.errors import Missing, ResponseError, SuremarkError, Unreachable
from suremark.inputs.tables import Row, Wanted, read_table
from suremark.limits import MAX_IMAGE_BYTES
from suremark.results import Reason, encodable

FETCHED_AT_ONCE = 16
LONGEST_NAME = 1_024  # as of a key on S3
# In a folder of images, everything else gets a row, so that no response is passed over in silence.
NOT_RESPONSES = {".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".parquet", ".yaml", ".yml", ".md", ".db", ".ini"}


class Ids:
    """Finds the ids that are empty or used twice, in one table or across several."""

    def __init__(self) -> None:
        self._first_uses: dict[str, tuple[str, int]] = {}

    def problems(self, row: Row, name: str) -> list[str]:
        if not name:
            return [f"{row.place}: the id is empty. Give each response its own."]
        if name not in self._first_uses:
            self._first_uses[name] = row.table, row.number
            return []
        table, number = self._first_uses[name]
        first = f"row {number}" if table == row.table else f"{table}, row {number}"
        return [f"{row.place}: the id is the same as in {first}. Keep one, or rename it."]


def wanted(columns: Mapping[str, str]) -> Wanted:
    """Each field under the item's name for it, or else under its own."""
    return {field: (name, field) for field, name in columns.items()}


def read_rows(location: str, columns: Mapping[str, str], encoding: str = "utf-8") -> Iterator[Row]:
    """Rows with `id`, and `image` or `text`. In a folder, an id is the file's path there without its extension."""
    if not files.is_folder(location):
        return read_table(location, wanted(columns), encoding=encoding)
    if "image" not in columns:
        raise SuremarkError(f"{location} is a folder, but this item scores text. Give a table.")
    return (
        Row(os.path.join(location, ""), number, {"id": encodable(os.path.splitext(name)[0]), "image": name})
        for number, name in enumerate(_files(location, ""), 1)
    )


def read_image(row: Row, most: int = MAX_IMAGE_BYTES + 1) -> bytes:
    name = row.cells["image"].strip().replace("\\", "/")
    if not name:
        raise ResponseError(Reason.MISSING_FILE, "the row names no image file")
    if name.lower().startswith("data:") or len(name) > LONGEST_NAME:  # never quoted, since it may be the drawing itself
        raise ResponseError(Reason.MISSING_FILE, "the image's cell is a data URL or too long for a path; name a file")
    # A table's paths are tidied, which would turn a key that was found in a folder into that of some other file.
    if row.table.endswith("/") and "//" in f"/{name}":
        raise ResponseError(Reason.UNREADABLE, f"the key of {name} has two slashes in a row; rename it")
    try:
        return files.read(files.beside(row.table, name), most)
    except Missing:
        why = "that drive is not on this machine, so make it" if PureWindowsPath(name).drive else "paths are"
        detail = f"there is no file {encodable(name)}; {why} relative to the table"
        raise ResponseError(Reason.MISSING_FILE, detail) from None
    except Unreachable:  # no fault of this response, and it would fail every other one too
        raise
    except (SuremarkError, ValueError) as error:
        raise ResponseError(Reason.UNREADABLE, encodable(str(error))) from None


def with_images(
    rows: Iterable[Row], most: int = MAX_IMAGE_BYTES + 1
) -> Iterator[tuple[Row, bytes | None, ResponseError | None]]:
    """Each row in order, with its image if it names one, or else why that cannot be read. Several load at once."""

    def fetch(row: Row) -> tuple[Row, bytes | None, ResponseError | None]:
        try:
            return row, read_image(row, most), None
        except ResponseError as error:
            return row, None, error

    ahead: deque[Future[tuple[Row, bytes | None, ResponseError | None]]] = deque()
    pool = ThreadPoolExecutor(FETCHED_AT_ONCE)
    try:
        for row in rows:
            if "image" not in row.cells:  # a table of texts has nothing to fetch
                yield row, None, None
                continue
            ahead.append(pool.submit(fetch, row))
            if len(ahead) > FETCHED_AT_ONCE:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # a fetch may be waiting for a store that is down


def _files(root: str, folder: str) -> Iterator[str]:
    for name, is_folder in files.listing(os.path.join(root, folder)).items():
        path = f"{folder}{name}"
        if is_folder:
            yield from _files(root, f"{path}/")
        elif PurePath(name).suffix.lower() not in NOT_RESPONSES:
            yield path
