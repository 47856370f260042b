"""A store's own safety screen, which a vendor makes by adding examples to the built-in one.

_safety/SHA256.safetensors    the screen's weights, written first
_safety/N.json                the N-th choice of screen, which names its weights, or none for the built-in one
"""

import hashlib
import os
from contextlib import suppress
from datetime import UTC, datetime

from suremark import files
from suremark.errors import Damaged, Taken
from suremark.store.formats import explained
from suremark.store.manifest import Binding
from suremark.store.versions import Store, numbers_in

FOLDER = "_safety"  # no item's id begins so


class Choice(Binding):
    sha256: str | None
    created: datetime


def own_screen(store: Store) -> bytes | None:
    """None where the store uses the built-in screen."""
    folder = os.path.join(store.location, FOLDER)
    if not (numbers := numbers_in(folder)):
        return None
    with explained("The record of the store's safety screen"):
        sha256 = Choice.model_validate_json(files.read(os.path.join(folder, f"{numbers[-1]}.json"))).sha256
    if sha256 is None:
        return None
    data = files.read(os.path.join(folder, f"{sha256}.safetensors"))
    if hashlib.sha256(data).hexdigest() != sha256:
        raise Damaged("The store's safety screen fails its checksum. Restore it, or run `suremark alerts train` again.")
    return data


def choose_screen(store: Store, data: bytes | None) -> None:
    folder, sha256 = os.path.join(store.location, FOLDER), None
    if data is not None:
        sha256 = hashlib.sha256(data).hexdigest()
        files.write(os.path.join(folder, f"{sha256}.safetensors"), data)
    choice = Choice(sha256=sha256, created=datetime.now(UTC)).model_dump_json().encode()
    while True:
        with suppress(Taken):  # by another writer, so the next number is tried
            return files.create(os.path.join(folder, f"{max(numbers_in(folder), default=0) + 1}.json"), choice)
