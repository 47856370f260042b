"""What the screens cost: a text item's test table, scored in this process with them and without."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

from common import live_item, score_with, test_table
from printing import print_machine, print_table, spread
from suremark import Scorer, Store
from suremark.kinds import TEXT, Setting

ROUNDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--store", required=True, type=Store)
    options = parser.parse_args()
    scorer, rows = Scorer(options.store), []
    for folder in options.folders:
        item = live_item(folder, options.store)
        responses, version = test_table(item, folder)[0], scorer.load(item.id)
        bare = replace(version, screen=TEXT.screen(Setting()), predictor=replace(version.predictor, gaming=None))
        arms = [version, replace(version, safety=None), replace(bare, safety=None)]
        rates: list[list[float]] = [[] for _ in arms]
        for _ in range(1 + ROUNDS):  # the first warms up
            for arm, found in zip(arms, rates, strict=True):
                started = time.perf_counter()
                score_with(scorer, arm, responses)
                found.append(len(responses) / (time.perf_counter() - started))
        rows.append([item.id, *(spread(found[1:], 0) for found in rates)])
    print_machine()
    print_table(
        ["Texts a second", "All screens", "Without the safety screen", "Nor those for tricks and language"], rows
    )


if __name__ == "__main__":
    main()
