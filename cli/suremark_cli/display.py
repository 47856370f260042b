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
    """A version in store format 1 has no final scores, headline or advice."""

    def shown(value: float | None) -> str:
        return "" if value is None else f"{value:.3f}"

    rows = [
        (name, title, block["n"] or "", *(shown(block[key]) for key in ("exact", "kappa", "qwk", "smd")))
        for name, trait in figures["traits"].items()
        for title in ("final", "human_human", "accepted", "engine")
        if (block := trait.get(title))
    ]
    print_table(("trait", "scores", "n", "exact", "kappa", "QWK", "SMD"), rows)
    for key, label in (("blockers", "Gate not passed"), ("not_assessed", "Note"), ("warnings", "Warning")):
        for words in figures.get(key, ()):
            print(f"{label}: {words}.")
    for key in ("headline", "verdict", "policy", "advice"):
        if figures.get(key):
            print(figures[key])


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
    if manifest.threshold is not None:
        print(f"The threshold is {manifest.threshold:.3f}.")
    if training.learning_curve:
        print(training.learning_curve.advice)
    if comparison := manifest.comparison:
        pairs = "; ".join(f"{d.name} {d.new:.3f} against {d.live:.3f}" for d in comparison.differences)
        print(f"Compared with version {comparison.version}: {comparison.outcome} ({pairs or comparison.note}).")
        if comparison.policy_changes:
            print(f"Its policy differs from that version's: {'; '.join(comparison.policy_changes)}.")
    print(f"Report: {store.file_location(manifest, REPORT)}")
