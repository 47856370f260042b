"""What training would see in an item's tables, found without loading a model."""

from collections import Counter
from dataclasses import dataclass

from suremark.items import Item
from suremark_training.data.dataset import open_screen, rare_levels, screen_rows
from suremark_training.data.tables import first_labels, scan_tables, scarce_levels


@dataclass(frozen=True)
class Findings:
    usable: int
    left_out: Counter[str]
    counts: dict[str, dict[str, int]]  # by trait and level
    rare: dict[str, list[str]]
    problems: list[str]  # each of these would stop training


def check(item: Item) -> Findings:
    rows, problems = scan_tables(item)
    kept, left_out = screen_rows(item, rows, open_screen(item).check, problems)
    labels = first_labels(item, [row for row, _ in kept])
    counts, rare = {}, {}
    for column, (name, levels) in zip(labels.T, item.levels.items(), strict=True):
        counts[name] = {level: int((column == k).sum()) for k, level in enumerate(levels)}
        rare[name] = [levels[k] for k in rare_levels(column)]
    return Findings(len(kept), left_out, counts, rare, problems + scarce_levels(item, labels))
