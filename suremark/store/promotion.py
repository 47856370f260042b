"""The rules for going live. They read no file; the store applies them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field

from suremark.errors import NotLive
from suremark.store.manifest import HELD_OUT, Manifest, Outcome


class Promotion(BaseModel):
    """One change of an item's live version."""

    version: int  # that goes live, or that is retired
    action: Literal["promote", "rollback", "retire"]
    forced: bool = False  # whether the version had not passed its gates
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    by: str | None = None  # the login name of whoever made the change
    reason: str | None = None


def live_version(history: Sequence[Promotion]) -> int | None:
    return history[-1].version if history and history[-1].action != "retire" else None


def retired(item: str) -> NotLive:
    return NotLive(f"{item} has been retired. To score it again: suremark models rollback {item}")


def standing(history: Sequence[Promotion]) -> list[Promotion]:
    """The changes that no rollback has undone, oldest first."""
    kept: list[Promotion] = []
    for entry in history:
        kept = kept[:-1] if entry.action == "rollback" else [*kept, entry]
    return kept


def before_the_last(history: Sequence[Promotion]) -> Promotion | None:
    """The promotion that a rollback would go back to."""
    earlier = standing(history)[-2:-1]
    return earlier[0] if earlier and earlier[0].action == "promote" else None


def may_go_live(manifest: Manifest, history: Sequence[Promotion], replace: bool) -> bool:
    """Whether a version that was just made goes live with nobody's further say.

    It must pass its gates. If another is live, it must be asked to `replace` that one, and be shown to be no worse.
    An item that has been retired comes back only when asked, too.
    """
    if manifest.blockers or manifest.version in [entry.version for entry in history]:  # it may have been rolled back
        return False
    comparison, live = manifest.comparison, live_version(history)
    if live is None:
        return replace or not history
    return replace and comparison is not None and (comparison.version, comparison.outcome) == (live, Outcome.NO_WORSE)


def status(manifest: Manifest, live: int | None) -> str:
    """Whether the version is live, and if it is not, why, and the command that would make it so."""
    version, comparison = manifest.version, manifest.comparison
    command = f"suremark models promote {manifest.item.id} {version}"
    if live == version:
        return f"Version {version} is live."
    if manifest.blockers:
        return (
            f"Version {version} is not live: it did not pass its gates ({'; '.join(manifest.blockers)}). "
            f"To accept it anyway: {command} --force --reason TEXT"
        )
    if live is None:
        return f"Version {version} is not live. To make it so: {command}"
    why = ""
    if comparison and comparison.version == live and comparison.outcome is not Outcome.NO_WORSE:
        names = ", ".join(found.name for found in comparison.differences if found.outcome is comparison.outcome)
        why = f", and does better on {names}"
        if comparison.outcome is Outcome.UNSETTLED:
            why = f", and there is too little evidence that this one is no worse ({comparison.note or names})"
    return f"Version {version} is not live: version {live} is{why}. To replace that: {command}"


def gates_passed(manifest: Manifest) -> str:
    """In a few words, for a list of versions."""
    if manifest.blockers:
        return "failed"
    looser = ", with looser limits" if manifest.policy.gates.looser(manifest.item) else ""
    return f"passed{looser}" if HELD_OUT in manifest.files else f"passed on the engine alone{looser}"
