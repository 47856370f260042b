"""Publish, read and promote versions, in a folder or on S3.

    ITEM/files/FOLDER/...     files that versions name, written first
    ITEM/versions/N.json      a version's manifest; creating this is what publishes the version
    ITEM/promotions/K.json    the K-th change of the live version

Each of these is created once and never changed. Two writers that want the same N or K cannot both have it, which
makes publishing atomic and promotion a compare-and-swap.
"""

import getpass
import hashlib
import os
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress

from suremark import files
from suremark.errors import Damaged, Missing, NotLive, SuremarkError, Taken, UnknownItem
from suremark.names import ITEM_ID
from suremark.store import promotion
from suremark.store.formats import explained, read_manifest
from suremark.store.manifest import Manifest, StoredFile
from suremark.store.promotion import Promotion

CHANGED = ".changed"


class Store:
    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        self.location = os.fspath(location or os.environ.get("SUREMARK_STORE") or "models")

    def items(self) -> list[str]:
        folders = (name for name, is_folder in files.listing(self.location).items() if is_folder)
        return [name for name in folders if ITEM_ID.fullmatch(name) and self.versions(name)]

    def change_mark(self) -> bytes:
        """One cheap read that differs after a publication or a promotion, unless its writer died just then."""
        try:
            return files.read(os.path.join(self.location, CHANGED))
        except Missing:
            return b""

    def versions(self, item: str) -> list[int]:
        return self._numbers(item, "versions")

    def history(self, item: str) -> list[Promotion]:
        locations = [self._at(item, "promotions", f"{n}.json") for n in self._numbers(item, "promotions")]
        with explained(f"The history of {item}'s promotions"):
            return [Promotion.model_validate_json(files.read(location)) for location in locations]

    def live(self, item: str) -> int | None:
        return promotion.live_version(self.history(item))

    def manifest(self, item: str, version: int | None = None) -> Manifest:
        """The given version, or else the live one."""
        versions = self.versions(item)
        if not versions:
            raise UnknownItem(f"The store has no item {item!r}. Train it, or check `suremark models list`.")
        if version is None and (version := promotion.live_version(history := self.history(item))) is None:
            if history:
                raise promotion.retired(item)
            raise NotLive(f"{item} has no live version. {promotion.status(self.manifest(item, versions[-1]), None)}")
        if version not in versions:
            raise UnknownItem(f"{item} has no version {version}. Its latest is {versions[-1]}.")
        return read_manifest(files.read(self._at(item, "versions", f"{version}.json")), f"{item} version {version}")

    def latest_readable(self, item: str) -> Manifest | None:
        """The newest version whose manifest can be read, so that a damaged one does not stop a retrain."""
        for version in reversed(self.versions(item)):
            with suppress(Damaged):
                return self.manifest(item, version)
        return None

    def file_location(self, manifest: Manifest, name: str) -> str:
        return self._at(manifest.item.id, "files", manifest.files[name].folder, name)

    def read(self, manifest: Manifest, name: str) -> bytes:
        data = files.read(self.file_location(manifest, name))
        if hashlib.sha256(data).hexdigest() != manifest.files[name].sha256:
            raise Damaged(
                f"{name} of {manifest.item.id} version {manifest.version} fails its checksum. Restore or retrain it."
            )
        return data

    def check_files(self, manifest: Manifest) -> None:
        for name in manifest.files:
            self.read(manifest, name)

    def check_writable(self) -> None:
        """Fail now, and not after an hour of training."""
        marker = os.path.join(self.location, ".suremark")
        # The contents differ, since a write that is retried and finds its own bytes there counts as a success.
        with suppress(Taken):
            files.create(marker, secrets.token_hex(8).encode())
        with suppress(Taken):
            files.create(marker, secrets.token_hex(8).encode())
            raise SuremarkError(f"{self.location} ignores conditional writes, so versions could be lost there.")

    def add_files(self, item: str, contents: Mapping[str, bytes]) -> dict[str, StoredFile]:
        """Write files into a new folder, for a manifest to name."""
        folder = secrets.token_hex(8)
        for name, data in contents.items():
            files.create(self._at(item, "files", folder, name), data)
        return {
            name: StoredFile(folder=folder, sha256=hashlib.sha256(data).hexdigest()) for name, data in contents.items()
        }

    def publish(self, draft: Manifest, describe: Callable[[Manifest], Mapping[str, bytes]] | None = None) -> Manifest:
        """Store `draft` under the item's next free number. `describe` makes any files that state that number."""
        item = draft.item.id
        while True:
            manifest = draft.model_copy(update={"version": max(self.versions(item), default=0) + 1})
            if describe:
                manifest = manifest.model_copy(update={"files": draft.files | self.add_files(item, describe(manifest))})
            with suppress(Taken):  # by another publisher, so the next number is tried
                files.create(self._at(item, "versions", f"{manifest.version}.json"), manifest.to_json().encode())
                self._mark_change()
                return manifest

    def go_live(self, manifest: Manifest, *, replace: bool = False) -> bool:
        """Make a new version live if the rules allow it without a person's say, and tell whether it is live."""
        history = self.history(manifest.item.id)
        if promotion.may_go_live(manifest, history, replace):
            with suppress(Taken):
                self._record(manifest, history, Promotion(version=manifest.version, action="promote"))
        return self.live(manifest.item.id) == manifest.version

    def promote(self, item: str, version: int, *, force: bool = False, reason: str | None = None) -> None:
        """Make a version live. One that did not pass its gates needs `force`, which is recorded with the `reason`."""
        manifest, history = self.manifest(item, version), self.history(item)
        live = promotion.live_version(history)
        if live == version:
            return
        if manifest.blockers and not force:
            raise SuremarkError(promotion.status(manifest, live))
        entry = Promotion(version=version, action="promote", forced=bool(manifest.blockers), reason=reason)
        self._record(manifest, history, entry)

    def rollback(self, item: str) -> int:
        """Undo the latest promotion or retirement that still stands, and return the version that is live again."""
        history = self.history(item)
        if not history:
            self.manifest(item)  # raises why the item has no live version
        if (earlier := promotion.before_the_last(history)) is None:
            raise SuremarkError(
                f"No version of {item} was live before this one, or the item was retired in between. "
                "Promote the one that you want."
            )
        entry = Promotion(version=earlier.version, action="rollback", forced=earlier.forced)
        self._record(self.manifest(item, entry.version), history, entry)
        return entry.version

    def retire(self, item: str, reason: str | None = None) -> None:
        """Leave the item with no live version. Its versions stay, and need not be readable."""
        history = self.history(item)
        if not history:
            self.manifest(item)  # raises why the item has no live version
        if (live := promotion.live_version(history)) is not None:
            self._append(item, history, Promotion(version=live, action="retire", reason=reason))

    def _record(self, manifest: Manifest, seen: list[Promotion], entry: Promotion) -> None:
        """Make the version live, if its files are whole."""
        self.check_files(manifest)
        self._append(manifest.item.id, seen, entry)

    def _append(self, item: str, seen: list[Promotion], entry: Promotion) -> None:
        """Add to the history, if it is still the one that was `seen`."""
        entry = entry.model_copy(update={"by": _user()})
        try:
            files.create(self._at(item, "promotions", f"{len(seen) + 1}.json"), entry.model_dump_json().encode())
        except Taken:
            raise Taken(
                f"Someone else has just changed the live version of {item}. Check `suremark models list`."
            ) from None
        self._mark_change()

    def _mark_change(self) -> None:
        with suppress(SuremarkError):  # the change is made, and services also look without being told
            files.write(os.path.join(self.location, CHANGED), secrets.token_hex(8).encode())

    def _numbers(self, item: str, folder: str) -> list[int]:
        return numbers_in(self._at(item, folder))

    def _at(self, item: str, *parts: str) -> str:
        if not ITEM_ID.fullmatch(item):
            raise UnknownItem("That is not an item id. Check `suremark models list`.")
        return os.path.join(self.location, item, *parts)


def numbers_in(folder: str) -> list[int]:
    """Of the files named N.json, in order."""
    stems = (name.removesuffix(".json") for name in files.listing(folder))
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"
