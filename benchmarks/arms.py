"""Time several pipelines in turn, each in a process of its own, so that its memory is its own."""

import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil

from peers import RECIPE, Pipeline, seconds
from printing import print_table, spread

LATENCY_SECONDS = 6
_built: list[Pipeline] = []


@dataclass
class Arm:
    build: Callable[[], Pipeline]
    inputs: Sequence[Any]  # a slow pipeline, whose cost is the same for every input, is given only a few
    passes: int = 1  # over the inputs, in one call
    service: int | None = None  # the process whose memory counts, where the pipeline is only its client


def compare(arms: dict[str, Arm], rounds: int, latency: bool = True) -> dict[str, float]:
    """Print a table, and give each arm's median rate."""
    pools = {name: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for name in arms}
    try:
        pids = {name: pools[name].submit(_build, arm.build, arm.inputs).result() for name, arm in arms.items()}
        rates, memory = {name: np.zeros(rounds) for name in arms}, dict.fromkeys(arms, 0.0)
        for number in range(rounds):
            for name, arm in arms.items():
                timing = pools[name].submit(_time, arm.inputs)
                while not timing.done():
                    memory[name] = max(memory[name], gigabytes(arm.service or pids[name]))
                    with suppress(TimeoutError):
                        timing.result(2)
                rates[name][number] = arm.passes * len(arm.inputs) / timing.result()
        alone = {name: pools[name].submit(_alone, arm.inputs).result() if latency else "" for name, arm in arms.items()}
    finally:
        for pool in pools.values():
            pool.shutdown()
    best = max((found for name, found in rates.items() if name.startswith("Stock")), key=np.median)
    rows = []
    for name, found in rates.items():
        ratios = spread(found / rates[RECIPE]), spread(found / best)
        rows.append([name, f"{np.median(found):.3g}", *ratios, alone[name], f"{memory[name]:.1f}"])
    print_table(["Pipeline", "A second", "Times the recipe", "Times stock", "p50 / p99 ms (n)", "Peak GB"], rows)
    return {name: float(np.median(found)) for name, found in rates.items()}


def gigabytes(root: int) -> float:
    """Resident in a process and those under it. Pages that they map from files, such as libraries, count once."""
    own, mapped = 0, 0
    for process in (psutil.Process(root), *psutil.Process(root).children(recursive=True)):
        with suppress(psutil.Error):
            used = process.memory_info()
            own, mapped = own + used.rss - used.shared, max(mapped, used.shared)
    return (own + mapped) / 2**30


def _build(build: Callable[[], Pipeline], inputs: Sequence[Any]) -> int:
    _built.append(build())
    _built[0](inputs[: -(-len(inputs) // 3)])
    return psutil.Process().pid


def _time(inputs: Sequence[Any]) -> float:
    return seconds(_built[0], inputs)


def _alone(inputs: Sequence[Any]) -> str:
    found, until = [], time.monotonic() + LATENCY_SECONDS
    while len(found) < 200 and time.monotonic() < until:
        found.append(1000 * seconds(_built[0], [inputs[len(found) % len(inputs)]]))
    return "{:.0f} / {:.0f} ({})".format(*np.percentile(found, [50, 99]), len(found))
