"""Storage in a folder."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from suremark.errors import Missing, SuremarkError, Taken


@contextmanager
def reading(location: str) -> Iterator[BinaryIO]:
    with _explained("read", location):
        file = Path(location).open("rb")  # noqa: SIM115  # an error in the caller's block is not this file's
    with file:
        yield file


def read(location: str, most: int) -> bytes:
    with _explained("read", location), open(location, "rb") as file:
        return file.read(most)


def listing(location: str) -> dict[str, bool]:
    try:
        with _explained("list", location), os.scandir(location) as entries:
            return {entry.name: entry.is_dir() for entry in entries}
    except Missing:
        return {}


def is_folder(location: str) -> bool:
    return os.path.isdir(location)


def canonical(location: str) -> str:
    return os.path.realpath(location)


@contextmanager
def writing(location: str, replace: bool) -> Iterator[BinaryIO]:
    path = Path(location)
    if path.is_dir():
        raise SuremarkError(f"{location} is a folder. Name a file.")
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    with _explained("write", location):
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


@contextmanager
def _explained(verb: str, location: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise Missing(f"{location} does not exist. Check the path.") from None
    except OSError as error:
        raise SuremarkError(f"Cannot {verb} {location}: {error.strerror}.") from None
