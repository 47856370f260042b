"""Bounded queues in which callers take turns.

Each kind of response has two lanes, so that a few responses never wait behind a large batch, and a scorer that is
down fills no queue but its own.
"""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from suremark.kinds import KINDS, Kind
from suremark_services.protocol import BULK, EXPRESS

EXPRESS_CHUNKS = 4  # in flight for each bulk one, so that the scorer can gather small chunks into a batch
LEAST_CALLS = 256


@dataclass(frozen=True)
class Bounds:
    """The limits of each lane."""

    messages: int
    megabytes: int
    chunks_in_flight: int

    @property
    def calls_each(self) -> int:
        """The most calls that one caller may have open."""
        return max(LEAST_CALLS, self.messages)

    @property
    def bytes_each(self) -> int:
        """The most that one caller may hold in all lanes: its half of one, and some room beside that."""
        return self.megabytes * 2**20 * 5 // 8


class Lane:
    def __init__(self, kind: Kind, name: str, bounds: Bounds) -> None:
        self.kind, self.name, self._bounds = kind, name, bounds
        self.width = bounds.chunks_in_flight * (EXPRESS_CHUNKS if name == EXPRESS else 1)
        self.messages: Counter[str] = Counter()  # queued or being scored, by caller
        self.bytes: Counter[str] = Counter()
        self._free = self.width
        # One place in the express lane is kept from each caller, so that another never waits for its slow chunks.
        self._width_each = self.width - (name == EXPRESS)
        self._flying: Counter[str] = Counter()
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}

    def has_room(self, caller: str, size: int) -> bool:
        """An empty lane takes any message, and a caller who is already in it may fill no more than half."""
        return not self.messages or all(
            held.total() + more <= most and (not held[caller] or held[caller] + more <= most / 2)
            for held, more, most in (
                (self.messages, 1, self._bounds.messages),
                (self.bytes, size, self._bounds.megabytes * 2**20),
            )
        )

    def enter(self, caller: str, size: int) -> None:
        self.messages[caller] += 1
        self.bytes[caller] += size

    def leave(self, caller: str, size: int) -> None:
        self.messages[caller] -= 1
        self.bytes[caller] -= size
        if not self.messages[caller]:
            del self.messages[caller], self.bytes[caller]

    @asynccontextmanager
    async def turn(self, caller: str) -> AsyncIterator[None]:
        """Wait for a place in flight. Callers get one each in rotation, however much each has queued."""
        ticket = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(caller, deque()).append(ticket)
        self._advance()
        try:
            await ticket
            yield
        finally:
            if not ticket.cancelled():
                self._free += 1
                self._flying -= Counter([caller])
                self._advance()

    def _advance(self) -> None:
        while self._free and (caller := self._next()) is not None:
            tickets = self._waiting.pop(caller)
            ticket = tickets.popleft()
            if tickets:
                self._waiting[caller] = tickets
            if not ticket.cancelled():
                self._free -= 1
                self._flying[caller] += 1
                ticket.set_result(None)

    def _next(self) -> str | None:
        return next((caller for caller in self._waiting if self._flying[caller] < self._width_each), None)


class Lanes:
    def __init__(self, bounds: Bounds) -> None:
        self.all = {(kind, name): Lane(kind, name, bounds) for kind in KINDS.values() for name in (EXPRESS, BULK)}

    def choose(self, kind: Kind, responses: int, size: int) -> Lane:
        return self.all[kind, EXPRESS if responses <= kind.costs.express and size <= kind.costs.express_bytes else BULK]
