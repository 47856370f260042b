"""Files in a folder or on S3, read and written so that no reader ever sees part of one.

A location is a path or an `s3://bucket/key` URI, as a string.
"""

import os
from contextlib import AbstractContextManager
from typing import BinaryIO, Protocol

from suremark.errors import SuremarkError
from suremark.files import folder


class Backend(Protocol):
    """Raises Missing, Taken, Unreachable or another SuremarkError, and nothing else."""

    def reading(self, location: str) -> AbstractContextManager[BinaryIO]: ...

    def read(self, location: str, most: int) -> bytes: ...

    def listing(self, location: str) -> dict[str, bool]: ...

    def is_folder(self, location: str) -> bool: ...

    def writing(self, location: str, replace: bool) -> AbstractContextManager[BinaryIO]: ...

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


def writing(location: str, *, replace: bool = True) -> AbstractContextManager[BinaryIO]:
    """The file appears whole when the block ends, or not at all. Without `replace`, only one writer succeeds."""
    return _backend(location).writing(location, replace)


def write(location: str, data: bytes) -> None:
    with writing(location) as file:
        file.write(data)


def create(location: str, data: bytes) -> None:
    with writing(location, replace=False) as file:
        file.write(data)


def _backend(location: str) -> Backend:
    if location.startswith("s3://"):
        from suremark.files import s3  # boto3 is slow to import

        return s3
    if "://" in location:
        raise SuremarkError(f"{location} is neither a path nor an s3:// URI.")
    return folder
