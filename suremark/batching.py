"""Cut a run of any length into batches of bounded count and weight."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from suremark.results import Response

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
    """Up to 1,024 texts, or 64 drawings, or 32 MB."""
    budget = 32 * 2**20

    def weigh(response: Response) -> int:
        return 4 * len(response.text or "") if response.image is None else max(len(response.image), budget // 64)

    return batches(responses, 1024, weigh, budget)
