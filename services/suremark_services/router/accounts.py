"""What each caller is using of the router, and the bounds on that. All the keys of one vendor share an account."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, TypeVar

from suremark.errors import SuremarkError

# Waste is what a caller sends that is refused, or that ends in errors of its own making. It is worked off with time.
WASTE_ALLOWED = 256 * 2**20
WASTE_A_SECOND = 4 * 2**20
SMALL_WORK = 2**12  # bytes; work on no more than this takes about a millisecond

T = TypeVar("T")


class Overloaded(SuremarkError):
    """A bound is reached for now. The caller should try again in `seconds`."""

    def __init__(self, cause: str = "The service is overloaded", seconds: float = 1) -> None:
        super().__init__(f"{cause}. Send the message again after a pause.")
        self.seconds = seconds


class Account:
    def __init__(self, most_calls: int, most_bytes: int) -> None:
        self.calls = 0
        self.held = 0  # bytes of its messages whose replies it has not yet taken
        self._most_calls, self._most_bytes = most_calls, most_bytes
        self._clear_at = 0.0  # when its waste will have been worked off
        self._working = asyncio.Lock()

    @property
    def unused(self) -> bool:
        return not self.calls and self._clear_at < time.monotonic()

    def open_call(self) -> None:
        if self.calls >= self._most_calls:
            raise Overloaded(f"A caller may have {self._most_calls} calls open at once")
        self.calls += 1

    def check_room(self, own: int) -> None:
        """For a call that holds `own` of the bytes. One that holds them all is bounded by the limits on messages."""
        if self.held > max(own, self._most_bytes):
            raise Overloaded

    def waste(self, size: int) -> None:
        self._clear_at = max(self._clear_at, time.monotonic()) + size / WASTE_A_SECOND

    def pause(self) -> Overloaded | None:
        """Why nothing is read from this caller for now, if that is so."""
        seconds = self._clear_at - time.monotonic() - WASTE_ALLOWED / WASTE_A_SECOND
        cause = "Too much of what this caller sent lately was refused or could not be scored"
        return Overloaded(cause, max(1, seconds)) if seconds > 0 else None

    async def work(self, size: int, function: Callable[..., T], *arguments: Any) -> T:
        """Do work that grows with the `size` of what the caller sent: off the event loop, one piece at a time."""
        if size <= SMALL_WORK:
            return function(*arguments)
        async with self._working:
            return await asyncio.to_thread(function, *arguments)
