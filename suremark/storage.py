"""Files, read and written so that no reader ever sees part of one. A location is a path, as a string."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from suremark.errors import SuremarkError


class Missing(SuremarkError):
    """Nothing is stored at the location."""


class Taken(SuremarkError):
    """Another writer created the location first."""


def beside(location: str, name: str) -> str:
    """`name`, taken relative to the folder that holds `location`."""
    return name if "://" in name else os.path.join(os.path.dirname(location), name)


@contextmanager
def reading(location: str) -> Iterator[BinaryIO]:
    with _explained("read", location):
        file = _path(location).open("rb")
    with file:
        yield file


def read(location: str, most: int = -1) -> bytes:
    with reading(location) as file, _explained("read", location):
        return file.read(most)


def names(folder: str) -> list[str]:
    """What the folder holds, sorted, without hidden files. A folder that does not exist is empty."""
    try:
        with _explained("list", folder):
            return sorted(name for name in os.listdir(_path(folder)) if not name.startswith("."))
    except Missing:
        return []


def is_folder(location: str) -> bool:
    return _path(location).is_dir()


def same(one: str, other: str) -> bool:
    return _path(one).resolve() == _path(other).resolve()


@contextmanager
def writing(location: str, *, replace: bool = True) -> Iterator[BinaryIO]:
    """The file appears whole when the block ends, or not at all. Without `replace`, only one writer succeeds."""
    path = _path(location)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    with _explained("write", location):
        if path.is_dir():
            raise SuremarkError(f"{location} is a folder. Name a file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            try:
                (os.replace if replace else os.link)(partial, path)
            except FileExistsError:
                raise Taken(f"{location} already exists.") from None
        finally:
            partial.unlink(missing_ok=True)


def create(location: str, data: bytes) -> None:
    with writing(location, replace=False) as file:
        file.write(data)


def _path(location: str) -> Path:
    if "://" in location:
        raise SuremarkError(f"{location} is a URI. Give a path on this machine.")
    return Path(location)


@contextmanager
def _explained(verb: str, location: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise Missing(f"{location} does not exist. Check the path.") from None
    except OSError as error:
        raise SuremarkError(f"Cannot {verb} {location}: {error.strerror}.") from None
