"""The threads that decode images. All items share them, so they bound the pixels that a process holds at full size."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from suremark.inputs.drawings import pixels_in
from suremark.limits import MAX_IMAGE_PIXELS
from suremark.results import Response
from suremark.threads import give_way, use_spare_time

# Canvases, photographs and large scans each have threads of their own, so a small image never waits for a large one.
# Each size has as many as fit in a budget of one image of the largest.
_CORES = os.cpu_count() or 1
_POOLS = {
    MAX_IMAGE_PIXELS // 32: ThreadPoolExecutor(min(32, _CORES)),
    MAX_IMAGE_PIXELS // 4: ThreadPoolExecutor(min(4, _CORES), initializer=give_way),
    MAX_IMAGE_PIXELS: ThreadPoolExecutor(1, initializer=use_spare_time),
}

T = TypeVar("T")


def on_decoders(work: Callable[[Response], T], responses: Sequence[Response]) -> list[T]:
    """`work` for each response, in order. It may decode the response's image, and must not keep it."""
    futures = []
    for response in responses:
        pixels = pixels_in(response.image) if response.image else 0
        futures.append(next(pool for most, pool in _POOLS.items() if pixels <= most).submit(work, response))
    return [future.result() for future in futures]
