"""How often `auto` and promotion decide rightly, on synthetic raters and engines whose true agreement is known."""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path

from printing import print_table
from suremark.items import Gates
from suremark.store.manifest import Outcome

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulation import World, auto_trials, outcome, random_labels_pass

WORLDS = {"Four even levels": World(), "Three uneven levels": World((0.6, 0.3, 0.1), 0.25, 0.45)}


def thresholds(runs: int) -> None:
    limits, rows = [Gates().final_qwk_drop, Gates().final_exact_drop], []
    for (name, world), size in product(WORLDS.items(), (300, 2000)):
        true, measured, reported = auto_trials(world, size, runs)
        falls = (f"{found[:, 1].mean():.4f}" for found in (true, measured, reported))
        rows.append([name, size, f"{len(true)} of {runs}", f"{(true <= limits).all(1).mean():.1%}", *falls])
    print_table(
        ["Item", "Rows", "Went live", "Both limits truly met", "Fall in exact: true", "measured", "reported"], rows
    )


def random_labels(runs: int) -> None:
    rows = []
    for shares, second in product([(0.25,) * 4, (0.5, 0.5), (0.95, 0.05)], (True, False)):
        world = World(shares, rater_noise=0.5, second_rater=second)
        passed = [sum(random_labels_pass(world, size, seed) for seed in range(runs)) for size in (300, 2000)]
        rows.append([shares, 1 + second, *(f"{count} of {runs}" for count in passed)])
    print_table(["Levels' shares", "Raters", "Went live, 300 rows", "2,000 rows"], rows)


def promotions(runs: int) -> None:
    binary, rows = World((0.7, 0.3), engine_noise=0.2, traits=11), []
    for live, (size, budget) in product((World(), binary), [(200, None), (200, 0.25), (2000, 0.25)]):
        for name, new in (("As good", live), ("Twice the noise", replace(live, engine_noise=2 * live.engine_noise))):
            found = Counter(outcome(live, new, size, seed, budget) for seed in range(runs))
            rows.append([live.traits, size, budget or "auto", name, *(f"{found[o] / runs:.0%}" for o in Outcome)])
    print_table(["Traits", "Rows", "Deferral", "New engine", *Outcome], rows)


def main() -> None:
    parts = {part.__name__: part for part in (thresholds, random_labels, promotions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=200)
    options = parser.parse_args()
    parts[options.part](options.runs)


if __name__ == "__main__":
    main()
