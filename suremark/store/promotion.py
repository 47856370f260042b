"""The rules for going live. They read no file; the store applies them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from suremark.store.manifest import Manifest


class Promotion(BaseModel):
    """One change of an item's live version."""

    version: int
    action: Literal["promote", "rollback"]
    forced: bool = False
    at: datetime


def live_version(history: Sequence[Promotion]) -> int | None:
    return history[-1].version if history else None


def standing(history: Sequence[Promotion]) -> list[Promotion]:
    """The promotions that no rollback has undone, oldest first."""
    kept: list[Promotion] = []
    for entry in history:
        kept = [*kept, entry] if entry.action == "promote" else kept[:-1]
    return kept


def may_go_live(manifest: Manifest, history: Sequence[Promotion], replace: bool) -> bool:
    """Whether a version that was just made goes live with nobody's further say.

    It must pass its gates. If another is live, it must be asked to `replace` that one, and be no worse than it.
    """
    if manifest.blockers or manifest.version in [entry.version for entry in history]:  # it may have been rolled back
        return False
    comparison, live = manifest.comparison, live_version(history)
    return live is None or (replace and comparison is not None and comparison.version == live and not comparison.worse)


def status(manifest: Manifest, live: int | None) -> str:
    """Whether the version is live, and if it is not, why, and the command that would make it so."""
    version, comparison = manifest.version, manifest.comparison
    command = f"suremark models promote {manifest.item.id} {version}"
    if live == version:
        return f"Version {version} is live."
    if manifest.blockers:
        return (
            f"Version {version} is not live: it did not pass its gates ({'; '.join(manifest.blockers)}). "
            f"To accept it anyway: {command} --force"
        )
    if live is None:
        return f"Version {version} is not live. To make it so: {command}"
    worse = f", and does better on {', '.join(comparison.worse)}" if comparison and comparison.worse else ""
    return f"Version {version} is not live: version {live} is{worse}. To replace that: {command}"
