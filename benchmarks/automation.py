"""Automation at parity: train each item with the defaults, and report whether it goes live and how much it scores.

With --quarter, every fourth row of the training table is kept from training altogether. The version then scores those
rows, to show whether the limits that it was validated to hold on double-scored responses that it never saw.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from common import trained
from printing import print_machine, print_table
from suremark import Scorer, Store, load_item
from suremark.files.outputs import write_table
from suremark.inputs.tables import column_names, read_table
from suremark.scoring.bulk import Source, score_file
from suremark_training.validation.evaluation import evaluate


def share(value: float, interval: list[float]) -> str:
    return f"{value:.0%} ({interval[0]:.0%} to {interval[1]:.0%})".replace("% to", " to")


def at_parity(folder: Path, store: Store) -> list[object]:
    manifest = trained(load_item(folder / "item.yaml"), store)
    figures = manifest.validation
    print(f"{manifest.item.id}: {figures['headline']} {figures['advice']}", *figures["blockers"], sep="\n")
    trait = min(figures["traits"].values(), key=lambda trait: trait["expected"]["accepted_exact"])
    final = ""
    if trait["double_scored"]:
        final = f"{trait['expected']['final_agreement']:.3f} against {trait['human_human']['qwk']:.3f}"
    automation = share(figures["automation"], figures["automation_interval"]) if figures["passed"] else "none"
    return [manifest.item.id, figures["responses"], automation, final, f"{trait['expected']['accepted_exact']:.0%}"]


def left_to_raters(folder: Path, store: Store) -> float:
    """All of an item's responses, if it does not go live."""
    figures = trained(load_item(folder / "item.yaml"), store).validation
    return 1 - figures["automation"] * figures["passed"]


def on_a_quarter(folder: Path, store: Store, scratch: Path) -> list[object]:
    table = str(folder / "train.csv")
    names = column_names(table, "utf-8")
    rows = [row.cells for row in read_table(table, {name: [name] for name in names})]
    seen, unseen, scores = (str(scratch / name) for name in ("seen.parquet", "unseen.parquet", "scores.parquet"))
    write_table(seen, dict.fromkeys(names, str), (row for k, row in enumerate(rows) if k % 4 != 3))
    write_table(unseen, dict.fromkeys(names, str), rows[3::4])
    item = load_item(folder / "item.yaml", [f"id={folder.name}-three-quarters", f"data={seen}"])
    manifest = trained(item, store)
    score_file(Scorer(store), Source(unseen), item.id, scores, manifest.version)

    figures = evaluate(item, scores, unseen).figures
    (trait,) = figures["traits"].values()
    # A gate's bound lies 1.28 standard errors above its value.
    falls = [f"{gate['value']:.3f} ± {(gate['bound'] - gate['value']) / 1.28:.3f}" for gate in trait["gates"][:2]]
    live = "no" if manifest.blockers else "yes"
    shares = (f"{found['automation']:.0%}" for found in (manifest.validation, figures))
    return [folder.name, live, figures["responses"], *shares, *falls]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--store", required=True, type=Store)
    parser.add_argument("--quarter", action="store_true", help="for double-scored text items with one trait")
    options = parser.parse_args()
    print_machine()
    if not options.quarter:
        header = ["Item", "Rows", "Automation at parity", "Final QWK, against a second human", "Exact, on those scored"]
        print_table(header, [at_parity(folder, options.store) for folder in options.folders])
        left = [left_to_raters(folder, options.store) for folder in options.folders]
        print(f"Raters are left {np.mean(left):.1%} on average.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        rows = [on_a_quarter(folder, options.store, Path(scratch)) for folder in options.folders]
    print_table(["Item", "Live", "Unseen rows", "Automation: validated", "unseen", "Fall in QWK", "in exact"], rows)


if __name__ == "__main__":
    main()
