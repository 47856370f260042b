"""What training would see in an item's tables, found without loading a model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from suremark.items import Item
from suremark.screening import Screen
from suremark_training.dataset import rare_levels, scan_tables, scarce_levels, screen_rows


@dataclass(frozen=True)
class Findings:
    usable: int
    left_out: Counter[str]
    counts: dict[str, dict[str, int]]  # by trait and level
    rare: dict[str, list[str]]
    problems: list[str]  # each of these would stop training


class _NoBackbone:
    """Takes a backbone's place in screening. It has no tokenizer, so no text is too long for it."""

    size, window = 224, 1

    def passages(self, texts: Sequence[str]) -> list[SimpleNamespace]:
        return [SimpleNamespace(text=text, tokens=()) for text in texts]


def check(item: Item) -> Findings:
    rows, problems = scan_tables(item)
    kept, left_out = screen_rows(item, rows, Screen.for_training(item, _NoBackbone()), problems)
    labels = np.array([row.first for row, _, _ in kept]).reshape(len(kept), len(item.traits))
    counts, rare = {}, {}
    for column, (name, levels) in zip(labels.T, item.levels.items(), strict=True):
        counts[name] = {level: int((column == k).sum()) for k, level in enumerate(levels)}
        rare[name] = [levels[k] for k in rare_levels(column)]
    return Findings(len(kept), left_out, counts, rare, problems + scarce_levels(item, labels))
