"""Errors whose message is meant for the user. None of them may quote student work."""


class SuremarkError(Exception):
    """A mistake that the user can fix. The message names the cause and the fix."""


class ResponseError(SuremarkError):
    """One response cannot be scored. The rest of its batch can."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class Missing(SuremarkError):
    """Nothing is stored at a location."""


class Taken(SuremarkError):
    """Another writer created a location first."""


class Unreachable(SuremarkError):
    """The storage itself is failing, whichever file is asked for."""
