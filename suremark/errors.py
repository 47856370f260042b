"""Errors whose message is meant for the user. None of them may quote student work."""

from suremark.results import Reason


class SuremarkError(Exception):
    """A mistake that the user can fix. The message names the cause and the fix."""

    reason = Reason.MODEL_UNAVAILABLE  # what a response's result says, if this error keeps it from being scored


class ResponseError(SuremarkError):
    """One response cannot be scored. The rest of its batch can."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class UnknownItem(SuremarkError):
    """The store has no such item, or no such version of it."""

    reason = Reason.UNKNOWN_ITEM


class NotLive(SuremarkError):
    """The item has versions, but none that may score has been promoted, or the item has been retired."""

    reason = Reason.NOT_LIVE


class NeedsUpgrade(SuremarkError):
    """A newer release stored something that this one does not understand."""


class Damaged(SuremarkError):
    """Something stored is not as it was written."""


class Missing(SuremarkError):
    """Nothing is stored at a location."""


class Taken(SuremarkError):
    """Another writer created a location first."""


class Unreachable(SuremarkError):
    """The disk or S3 itself is failing, whichever file is asked for."""

    reason = Reason.UNAVAILABLE
