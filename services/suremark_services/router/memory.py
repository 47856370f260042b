"""Bound the memory that messages take while they arrive.

gRPC hands a message over only when it is whole, and does not say whose bytes are on their way. So the router watches
its own memory, and when too much is arriving, ends calls of the caller who has the most that could be the cause.
"""

import asyncio
import logging
from collections import defaultdict

import psutil

from suremark_services.router.accounts import Overloaded
from suremark_services.router.calls import Call, Calls

ARRIVING_BYTES = 384 * 2**20  # beyond the messages that are held, and what the router takes at rest
GROWTH = 32 * 2**20  # freed memory may stay with the process, so only new memory shows that more is arriving
LOOK_SECONDS = 0.02

log = logging.getLogger(__name__)


async def guard_memory(calls: Calls) -> None:
    process = psutil.Process()
    at_rest = least = process.memory_info().rss
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        taken = process.memory_info().rss
        least = min(least, taken)
        if taken - least > GROWTH:
            least = taken
            if taken - at_rest - sum(call.held for call in calls.open) > ARRIVING_BYTES:
                _shed(calls)


def _shed(calls: Calls) -> None:
    """End the newer half of the suspect's calls. Its older ones are nearer to being whole."""
    by_caller = defaultdict[str, list[Call]](list)
    for call in calls.open:
        if call.receiving and call.scope and not call.ended_by:
            by_caller[call.caller.name].append(call)
    if suspects := max(by_caller.values(), key=len, default=None):
        ended = suspects[len(suspects) // 2 :]
        log.warning("Too much is arriving at once, so %d calls of %s are ended.", len(ended), ended[0].caller.name)
        for call in ended:
            call.end(Overloaded("Too much is being sent at once"))
