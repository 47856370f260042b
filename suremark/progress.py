"""How long work reports on itself."""

import sys
from collections.abc import Callable

# Called with the stage's name, the steps done and the steps in all.
Progress = Callable[[str, int, int], None]


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""


def logged(prefix: str = "") -> Progress:
    """A line on standard error at each quarter of each stage."""
    quarters: dict[str, int] = {}

    def report(stage: str, done: int, total: int) -> None:
        if quarters.get(stage) != (quarter := 4 * done // total):
            quarters[stage] = quarter
            print(f"{prefix}{stage}: {done / total:.0%}", file=sys.stderr, flush=True)

    return report
