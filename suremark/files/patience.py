"""Wait for a store that has stopped answering. Long work asks for this; a service would rather fail at once."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_random_exponential

from suremark.errors import Unreachable

LONGEST_PAUSE = 5

T = TypeVar("T")

log = logging.getLogger(__name__)

_asked: list[float] = []


@contextmanager
def patience(seconds: float) -> Iterator[None]:
    """During the block, in every thread of this process, a request that finds the store failing is tried again."""
    _asked.append(seconds)
    try:
        yield
    finally:
        _asked.remove(seconds)


def patiently(request: Callable[[], T]) -> T:
    pause, unreachable = wait_random_exponential(0.5, LONGEST_PAUSE), retry_if_exception_type(Unreachable)
    return Retrying(retry=unreachable, wait=pause, stop=_out_of_time, before_sleep=_warn, reraise=True)(request)


def _out_of_time(state: RetryCallState) -> bool:
    """Asked afresh after each try, so that a thread stops waiting once the work that it served has been stopped."""
    return (state.seconds_since_start or 0) >= max(_asked, default=0)


def _warn(state: RetryCallState) -> None:
    if state.attempt_number == 1:
        log.warning("The store is not answering. Trying again for up to %g s.", max(_asked, default=0))
