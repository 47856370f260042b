"""The model store: immutable versions, and the history of which one is live.

    ITEM/files/FOLDER/...     a version's files, written first
    ITEM/versions/N.json      its manifest; creating this is what publishes the version
    ITEM/promotions/K.json    the K-th change of the live version

Each of these is created once and never changed. Two writers that want the same N or K cannot both have it, which
makes publishing atomic and promotion a compare-and-swap.
"""

import hashlib
import json
import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel

from suremark import storage
from suremark.errors import Missing, SuremarkError, Taken
from suremark.manifest import FORMAT, Manifest
from suremark.names import ITEM_ID

CHANGED = ".changed"


class UnknownItem(SuremarkError):
    """The store has no such item, or no such version of it."""


class NotLive(SuremarkError):
    """The item has versions, but none has been promoted."""


class Promotion(BaseModel):
    version: int
    action: Literal["promote", "rollback"]
    forced: bool = False
    at: datetime


class Store:
    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        self.location = os.fspath(location or os.environ.get("SUREMARK_STORE") or "models")

    def items(self) -> list[str]:
        folders = (name for name, is_folder in storage.listing(self.location).items() if is_folder)
        return [name for name in folders if ITEM_ID.fullmatch(name) and self.versions(name)]

    def change_mark(self) -> bytes:
        """One cheap read that differs after a publication or a promotion, unless its writer died just then."""
        try:
            return storage.read(os.path.join(self.location, CHANGED))
        except Missing:
            return b""

    def versions(self, item: str) -> list[int]:
        return self._numbers(item, "versions")

    def history(self, item: str) -> list[Promotion]:
        locations = [self._at(item, "promotions", f"{n}.json") for n in self._numbers(item, "promotions")]
        try:
            return [Promotion.model_validate_json(storage.read(location)) for location in locations]
        except ValueError:
            raise SuremarkError(f"The promotions of {item} are damaged. Restore them from a backup.") from None

    def live(self, item: str) -> int | None:
        history = self.history(item)
        return history[-1].version if history else None

    def manifest(self, item: str, version: int | None = None) -> Manifest:
        """The given version, or else the live one."""
        versions = self.versions(item)
        if not versions:
            raise UnknownItem(f"The store has no item {item!r}. Train it, or check `suremark models list`.")
        if version is None and (version := self.live(item)) is None:
            raise NotLive(_why_not_live(self.manifest(item, versions[-1])))
        if version not in versions:
            raise UnknownItem(f"{item} has no version {version}. Its latest is {versions[-1]}.")
        try:
            fields = json.loads(storage.read(self._at(item, "versions", f"{version}.json")))
            if fields["format"] > FORMAT:
                raise SuremarkError(f"Version {version} of {item} was written by a newer Suremark. Upgrade to use it.")
            return Manifest.model_validate(fields)
        except (ValueError, KeyError, TypeError):
            raise SuremarkError(
                f"The manifest of {item} version {version} is damaged. Restore or retrain it."
            ) from None

    def file_location(self, manifest: Manifest, name: str) -> str:
        return self._at(manifest.item.id, "files", manifest.folder, name)

    def read(self, manifest: Manifest, name: str) -> bytes:
        data = storage.read(self.file_location(manifest, name))
        if hashlib.sha256(data).hexdigest() != manifest.checksums[name]:
            raise SuremarkError(
                f"{name} of {manifest.item.id} version {manifest.version} fails its checksum. Restore or retrain it."
            )
        return data

    def publish(self, manifest: Manifest, files: Mapping[str, bytes]) -> Manifest:
        """Store a new version under the next free number."""
        item = manifest.item.id
        checksums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        manifest = manifest.model_copy(update={"folder": secrets.token_hex(8), "checksums": checksums})
        for name, data in files.items():
            storage.create(self.file_location(manifest, name), data)
        while True:
            manifest = manifest.model_copy(update={"version": max(self.versions(item), default=0) + 1})
            try:
                location = self._at(item, "versions", f"{manifest.version}.json")
                storage.create(location, manifest.model_dump_json(indent=1).encode())
                self._mark_change()
                return manifest
            except Taken:
                continue

    def check_writable(self) -> None:
        """Fail now, and not after an hour of training."""
        marker = os.path.join(self.location, ".suremark")
        with suppress(Taken):
            storage.create(marker, b"")
        with suppress(Taken):
            storage.create(marker, b"")
            raise SuremarkError(f"{self.location} ignores conditional writes, so versions could be lost there.")

    def promote(self, item: str, version: int, *, force: bool = False) -> None:
        manifest, history = self.manifest(item, version), self.history(item)
        if history and history[-1].version == version:
            return
        if manifest.blockers and not force:
            raise SuremarkError(
                f"Version {version} of {item} did not pass its gates: {'; '.join(manifest.blockers)}. "
                "Add --force to promote it anyway."
            )
        self._make_live(manifest, history, "promote", forced=bool(manifest.blockers))

    def promote_over(self, manifest: Manifest, expected: int | None) -> bool:
        """Make a version live only if `expected` is the live one now, and say whether it went live."""
        history = self.history(manifest.item.id)
        if (history[-1].version if history else None) == expected:
            with suppress(Taken):
                self._make_live(manifest, history, "promote", forced=False)
        return self.live(manifest.item.id) == manifest.version

    def rollback(self, item: str) -> int:
        """Undo the latest promotion that still stands, and return the version that is live again."""
        self.manifest(item)
        history, standing = self.history(item), list[Promotion]()
        for entry in history:
            standing = [*standing, entry] if entry.action == "promote" else standing[:-1]
        if len(standing) < 2:
            raise SuremarkError(f"No version of {item} was live before this one. Promote the one that you want.")
        self._make_live(self.manifest(item, standing[-2].version), history, "rollback", standing[-2].forced)
        return standing[-2].version

    def _make_live(
        self, manifest: Manifest, seen: list[Promotion], action: Literal["promote", "rollback"], forced: bool
    ) -> None:
        item = manifest.item.id
        for name in manifest.checksums:
            self.read(manifest, name)
        entry = Promotion(version=manifest.version, action=action, forced=forced, at=datetime.now(UTC))
        try:
            storage.create(self._at(item, "promotions", f"{len(seen) + 1}.json"), entry.model_dump_json().encode())
        except Taken:
            raise Taken(
                f"Someone else has just changed the live version of {item}. Check `suremark models list`."
            ) from None
        self._mark_change()

    def _mark_change(self) -> None:
        with suppress(SuremarkError):  # the change is made, and services also look without being told
            storage.write(os.path.join(self.location, CHANGED), secrets.token_hex(8).encode())

    def _numbers(self, item: str, folder: str) -> list[int]:
        stems = (name.removesuffix(".json") for name in storage.listing(self._at(item, folder)))
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    def _at(self, item: str, *parts: str) -> str:
        if not ITEM_ID.fullmatch(item):
            raise UnknownItem("That is not an item id. Check `suremark models list`.")
        return os.path.join(self.location, item, *parts)


def _why_not_live(latest: Manifest) -> str:
    item, version = latest.item.id, latest.version
    promote = f"suremark models promote {item} {version}"
    if not latest.blockers:
        return f"{item} has no live version. Run `{promote}`."
    return (
        f"{item} has no live version, because version {version} did not pass its gates: {'; '.join(latest.blockers)}. "
        f"Train on more scored responses, or accept it with `{promote} --force`."
    )
