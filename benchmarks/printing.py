"""Results, as Markdown."""

import platform
import re
import statistics
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import torch
from scipy.stats import binomtest

from suremark.models.runtime import Runtime


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in chain([header, ["---"] * len(header)], rows):
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print(flush=True)


def print_machine() -> None:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor, runtime = named[1] if named else platform.processor(), Runtime.detect()
    card = f", {torch.cuda.get_device_name()}" if runtime.device == "cuda" else ""
    print(f"{processor}{card}, {torch.get_num_threads()} threads, {runtime.name}, torch {torch.__version__}\n")


def spread(values: Iterable[float], digits: int = 1) -> str:
    """The median, and the range."""
    found = sorted(values)
    return f"{statistics.median(found):.{digits}f} ({found[0]:.{digits}f} to {found[-1]:.{digits}f})"


def wilson(outcomes: Sequence[bool], digits: int = 1) -> str:
    """The share that is true, with its 95% Wilson interval."""
    if not len(outcomes):
        return ""
    low, high = binomtest(int(sum(outcomes)), len(outcomes)).proportion_ci(method="wilson")
    return f"{sum(outcomes) / len(outcomes):.{digits}%} ({100 * low:.{digits}f} to {100 * high:.{digits}f})"
