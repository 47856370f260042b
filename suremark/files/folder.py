"""Storage in a folder."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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


def check_replaceable(location: str) -> None:
    with _explained("write", location):
        _replaced(location)


@contextmanager
def writing(location: str, replace: bool, mode: int) -> Iterator[BinaryIO]:
    path = Path(os.path.realpath(location))  # a symbolic link stays, and its target is written
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    with _explained("write", location):
        old = _replaced(location) if replace else None
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else mode)) as file:
                if old:
                    _take_access(file.fileno(), old)
                yield file
                file.flush()
                os.fsync(file.fileno())
            try:
                (os.replace if replace else os.link)(partial, path)
            except FileExistsError:
                raise Taken(f"{location} already exists.") from None
        finally:
            partial.unlink(missing_ok=True)


def remove_folder(location: str) -> None:
    with suppress(Missing), _explained("remove", location):
        shutil.rmtree(location)


def _replaced(location: str) -> os.stat_result | None:
    """The file that a write would replace, if there is one. A rename ignores that file's mode, so it is tested here."""
    try:
        old = os.stat(location)
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(old.st_mode):
        raise SuremarkError(f"{location} is {'a folder' if stat.S_ISDIR(old.st_mode) else 'a device'}. Name a file.")
    if not old.st_mode & stat.S_IWUSR:
        raise SuremarkError(f"{location} is read-only. Choose another name, or allow writing with `chmod u+w`.")
    return old


def _take_access(descriptor: int, old: os.stat_result) -> None:
    with suppress(OSError):  # only a member may give a file to a group, and only root to another user
        os.fchown(descriptor, -1, old.st_gid)
        os.fchown(descriptor, old.st_uid, -1)
    with suppress(OSError):  # some file systems have no modes
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


@contextmanager
def _explained(verb: str, location: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise Missing(f"{location} does not exist. Check the path.") from None
    except OSError as error:
        raise SuremarkError(f"Cannot {verb} {location}: {error.strerror}.") from None
