"""What the commands print."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import Progress as Bars
from rich.table import Table

from suremark.names import with_revision
from suremark.progress import Progress, logged
from suremark.store import Store
from suremark.store.manifest import REPORT, Manifest


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal. In a log, a line at each quarter."""
    if not sys.stderr.isatty():
        yield logged()
        return
    with Bars(console=Console(stderr=True), transient=True) as bars:
        task = bars.add_task("Loading", total=None)

        def report(stage: str, done: int, total: int) -> None:
            if stage != bars.tasks[0].description:
                bars.reset(task, description=stage)
            bars.update(task, completed=done, total=total)

        yield report


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*("" if cell is None else str(cell) for cell in row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


def print_figures(figures: dict[str, Any]) -> None:
    def shown(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.3f}"

    rows = [
        (name, title, block["n"], shown(block["exact"]), shown(block["kappa"]))
        + ((shown(block["qwk"]), shown(block["smd"])) if trait["ordered"] else ("", ""))
        for name, trait in figures["traits"].items()
        for title in ("engine", "accepted", "final", "human_human")
        if (block := trait[title])
    ]
    print_table(("trait", "scores", "n", "exact", "kappa", "QWK", "SMD"), rows)
    for blocker in figures["blockers"]:
        print(f"Gate not passed: {blocker}.")
    for warning in figures["warnings"]:
        print(f"Warning: {warning}.")
    if figures["passed"]:
        print("The gates are passed.")


def print_version(manifest: Manifest, store: Store) -> None:
    training, validation = manifest.training, manifest.validation
    backbone = with_revision(manifest.model.backbone, manifest.model.revision)
    print(f"{manifest.item.id} version {manifest.version}, on {backbone}")
    print("Responses: " + ", ".join(f"{split} {count}" for split, count in training.splits.items()))
    if training.left_out:
        print("Left out: " + ", ".join(f"{count} {reason}" for reason, count in training.left_out.items()))
    for trait, entry in training.augmentation.items():
        print(f"Rare levels of {trait}: {entry['method']}, {entry['rows']} synthetic rows")
    print_figures(validation)
    threshold = "" if manifest.threshold is None else f" The threshold is {manifest.threshold:.3f}."
    print(f"{validation['policy']}{threshold}")
    if comparison := manifest.comparison:
        pairs = [f"{name} {p['new']:.3f} against {p['live']:.3f}" for name, p in comparison.traits.items()]
        print(f"Compared with version {comparison.version}: {'; '.join(pairs) or comparison.note}.")
    print(f"Report: {store.file_location(manifest, REPORT)}")
