"""Who may call, and for which items: vendors' API keys, stored hashed. No accident to their file widens access."""

import hashlib
import logging
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Final, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from suremark import files
from suremark.errors import Missing, SuremarkError

ALL: Final = "all"

log = logging.getLogger(__name__)


class Key(BaseModel):
    """The hash is written last, so that a file that is cut short cannot leave a key without its limits."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    vendor: str = Field(min_length=1)
    items: list[str] | Literal["all"] = ALL  # release 0.1 wrote nothing for a key that covers every item
    sha256: str = Field(pattern="^[0-9a-f]{64}$")  # a key is 256 random bits, so it needs no slow hash


@dataclass(frozen=True)
class Caller:
    name: str  # the vendor or, where there are no keys, the connection
    items: frozenset[str] | None = None

    def may_score(self, item: str) -> bool:
        return self.items is None or item in self.items


class Keys:
    """A keys file, as it last stood when it was whole."""

    def __init__(self, location: str) -> None:
        self._location, self._problem = location, ""
        self._callers: dict[str, Caller] = {}
        self._take(read_keys(location))

    def refresh(self) -> None:
        try:
            data = files.read(self._location)
            if self._callers and not data.strip():
                raise SuremarkError(f"{self._location} is empty. To revoke every key, write [] in it.")
            self._take(_parsed(data, self._location))
        except SuremarkError as error:
            self._report(f"Keeping the keys already known. {error}")

    def caller(self, key: str) -> Caller | None:
        return self._callers.get(_hashed(key))

    def _take(self, keys: Sequence[Key]) -> None:
        for key in keys:
            known = self._callers.get(key.sha256)
            if known and known.items is not None and "items" not in key.model_fields_set:
                raise SuremarkError(
                    f"A key of {key.vendor} has lost its items, so {self._location} may be cut short. "
                    "To let it score every item, write `items: all`."
                )
        self._callers = {
            key.sha256: Caller(key.vendor, None if key.items == ALL else frozenset(key.items)) for key in keys
        }
        self._report("" if keys else f"{self._location} holds no keys, so every call is refused.")

    def _report(self, problem: str) -> None:
        if problem and problem != self._problem:
            log.error("%s", problem)
        self._problem = problem


def read_keys(location: str) -> list[Key]:
    return _parsed(files.read(location), location)


def add_key(location: str, vendor: str, items: Sequence[str], all_items: bool = False) -> tuple[str, Key]:
    """Make a key and store its hash. Unless told what it covers, it covers what the vendor's newest key does."""
    if not vendor.strip():
        raise SuremarkError("The vendor's name is empty. Give one.")
    if items and all_items:
        raise SuremarkError("Give --item or --all-items, but not both.")
    try:
        keys = read_keys(location)
    except Missing:
        keys = []
    key = f"sm_{secrets.token_urlsafe(32)}"
    entry = Key(vendor=vendor, items=ALL if all_items else list(items) or _inherited(keys, vendor), sha256=_hashed(key))
    _write(location, [*keys, entry])
    return key, entry


def revoke_keys(location: str, vendor: str, keep_newest: bool) -> int:
    keys = read_keys(location)
    theirs = [key for key in keys if key.vendor == vendor]
    if not theirs:
        raise SuremarkError(f"{location} has no key for {vendor}. Check `suremark keys list`.")
    revoked = theirs[:-1] if keep_newest else theirs
    _write(location, [key for key in keys if key not in revoked])
    return len(revoked)


def _inherited(keys: Sequence[Key], vendor: str) -> list[str] | Literal["all"]:
    if theirs := [key for key in keys if key.vendor == vendor]:
        return theirs[-1].items
    if any(key.items != ALL for key in keys):  # or a mistyped name would get a key to other vendors' items
        raise SuremarkError(f"{vendor} has no key yet, and other keys are limited. Give --item, or --all-items.")
    return ALL


def _parsed(data: bytes, location: str) -> list[Key]:
    try:
        entries = yaml.load(data, yaml.BaseLoader)  # so that the item 007 stays a name
        return TypeAdapter(list[Key]).validate_python(entries or [])
    except (ValueError, RecursionError, yaml.YAMLError):  # their messages would quote a key pasted in by mistake
        raise SuremarkError(
            f"{location} is not a keys file: a list of vendor, items and sha256. Write it with `suremark keys add`."
        ) from None


def _hashed(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _write(location: str, keys: Iterable[Key]) -> None:
    files.write(location, yaml.safe_dump([key.model_dump() for key in keys], sort_keys=False).encode())
