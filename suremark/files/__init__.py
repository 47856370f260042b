"""Files in a folder or on S3, read and written so that no reader ever sees part of one.

A location is a path or an `s3://bucket/key` URI, as a string.
"""

import os
from contextlib import AbstractContextManager
from typing import BinaryIO, Protocol

from suremark.errors import SuremarkError
from suremark.files import folder

ORDINARY_MODE = 0o666


class Backend(Protocol):
    """Raises Missing, Taken, Unreachable or another SuremarkError, and nothing else."""

    def reading(self, location: str) -> AbstractContextManager[BinaryIO]: ...

    def read(self, location: str, most: int) -> bytes: ...

    def listing(self, location: str) -> dict[str, bool]: ...

    def is_folder(self, location: str) -> bool: ...

    def check_replaceable(self, location: str) -> None: ...

    def writing(self, location: str, replace: bool, mode: int) -> AbstractContextManager[BinaryIO]: ...

    def remove_folder(self, location: str) -> None: ...

    def canonical(self, location: str) -> str: ...


def beside(location: str, name: str) -> str:
    """`name`, taken relative to the folder that holds `location`."""
    return name if "://" in name else os.path.join(os.path.dirname(location), name)


def reading(location: str) -> AbstractContextManager[BinaryIO]:
    """A file that can seek."""
    return _backend(location).reading(location)


def read(location: str, most: int = -1) -> bytes:
    return _backend(location).read(location, most)


def listing(location: str) -> dict[str, bool]:
    """A folder's names in order, and whether each is a folder. Hidden ones are left out; no folder is an empty one."""
    found = _backend(location).listing(location)
    return {name: found[name] for name in sorted(found) if name and not name.startswith(".")}


def is_folder(location: str) -> bool:
    return _backend(location).is_folder(location)


def canonical(location: str) -> str:
    """The one spelling of a location, which holds from any working folder."""
    return _backend(location).canonical(location)


def check_replaceable(location: str) -> None:
    """Raise if the location is a folder, a read-only file, or anything else that `writing` would not replace."""
    _backend(location).check_replaceable(location)


def writing(location: str, *, replace: bool = True, mode: int = ORDINARY_MODE) -> AbstractContextManager[BinaryIO]:
    """The file appears whole when the block ends, or not at all. Without `replace`, only one writer succeeds.

    On a disk, a new file gets `mode`, less the umask. A replaced file keeps its own mode, and any links to it.
    """
    return _backend(location).writing(location, replace, mode)


def write(location: str, data: bytes, *, mode: int = ORDINARY_MODE) -> None:
    with writing(location, mode=mode) as file:
        file.write(data)


def create(location: str, data: bytes) -> None:
    with writing(location, replace=False) as file:
        file.write(data)


def remove_folder(location: str) -> None:
    """With all that it holds."""
    _backend(location).remove_folder(location)


def _backend(location: str) -> Backend:
    if location.startswith("s3://"):
        from suremark.files import s3  # boto3 is slow to import

        return s3
    if "://" in location:
        raise SuremarkError(f"{location} is neither a path nor an s3:// URI.")
    return folder
