"""Find the responses in a table or a folder of images."""

import os
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from suremark import storage
from suremark.errors import ResponseError, SuremarkError
from suremark.inputs.tables import Row, Wanted, read_table
from suremark.limits import MAX_IMAGE_BYTES

# In a folder of images, everything else gets a row, so that no response is passed over in silence.
NOT_RESPONSES = {".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".parquet", ".yaml", ".yml", ".md", ".db", ".ini"}


def wanted(columns: Mapping[str, str]) -> Wanted:
    """Each field under the item's name for it, or else under its own."""
    return {field: (name, field) for field, name in columns.items()}


def read_rows(location: str, columns: Mapping[str, str]) -> Iterator[Row]:
    """Rows with `id`, and `image` or `text`. In a folder, an id is the file's path there without its extension."""
    if not storage.is_folder(location):
        return read_table(location, wanted(columns))
    if "image" not in columns:
        raise SuremarkError(f"{location} is a folder, but this item scores text. Give a table.")
    return (
        Row(os.path.join(location, ""), number, {"id": os.path.splitext(name)[0], "image": name})
        for number, name in enumerate(_files(location, ""), 1)
    )


def read_image(row: Row, most: int = MAX_IMAGE_BYTES + 1) -> bytes:
    name = row.cells["image"].strip().replace("\\", "/")
    if not name:
        raise ResponseError("missing_file", "the row names no image file")
    try:
        return storage.read(storage.beside(row.table, name), most)
    except storage.Missing:
        raise ResponseError("missing_file", f"there is no file {name}; paths are relative to the table") from None
    except (SuremarkError, ValueError) as error:
        raise ResponseError("unreadable", str(error)) from None


def _files(root: str, folder: str) -> Iterator[str]:
    for name in storage.names(os.path.join(root, folder)):
        path = f"{folder}{name}"
        if storage.is_folder(os.path.join(root, path)):
            yield from _files(root, f"{path}/")
        elif PurePath(name).suffix.lower() not in NOT_RESPONSES:
            yield path
