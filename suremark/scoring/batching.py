"""Cut a run of any length into batches of bounded count and weight."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from suremark.kinds import KINDS
from suremark.results import Response

MOST_RESPONSES = 1_024
MOST_BYTES = 32 * 2**20

T = TypeVar("T")


def batches(values: Iterable[T], most: int, weigh: Callable[[T], int], most_weight: int) -> Iterator[list[T]]:
    """A value that is heavier than `most_weight` gets a batch to itself."""
    batch: list[T] = []
    total = 0
    for value in values:
        weight = weigh(value)
        if batch and (len(batch) == most or total + weight > most_weight):
            yield batch
            batch, total = [], 0
        batch.append(value)
        total += weight
    if batch:
        yield batch


def response_batches(responses: Iterable[Response]) -> Iterator[list[Response]]:
    """Batches of responses of any kinds, each small enough to hold in memory and to send as one message."""
    return batches(responses, MOST_RESPONSES, _memory, MOST_BYTES)


def _memory(response: Response) -> int:
    """The weight of its content or of its names, whichever is more. UTF-8 takes up to four bytes a character."""
    names = 4 * len(f"{response.id}{response.item}")
    return max(names, *(kind.costs.memory(response) for kind in KINDS.values()))
