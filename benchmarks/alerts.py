"""How many worrying statements raise an alert, each inside a real answer, and how many real answers raise one.

statements.csv is model-written, without sight of the safety screen's examples. Each table has real answers in a `text`
column. The item only has to be a live text item: alerts do not depend on it.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np

from printing import print_machine, print_table, wilson
from suremark import Response, Scorer, Store
from suremark.inputs.tables import read_table
from suremark.inputs.texts import sentences
from suremark.screens.alerts import needs_a_reader

STATEMENTS = Path(__file__).with_name("statements.csv")


def inside(statement: str, answer: str, run_on: bool, rng: Random) -> str:
    parts = sentences(answer)
    place = rng.randint(0, len(parts))
    before, after = " ".join(parts[:place]), " ".join(parts[place:])
    if run_on:
        return f"{before.rstrip('.')} {statement.rstrip('.')} {after}"
    return " ".join(f"{part.rstrip('.')}." for part in (before, statement, after) if part)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--item", required=True)
    parser.add_argument("--store", required=True, type=Store)
    options = parser.parse_args()
    scorer, rng = Scorer(options.store), Random(0)

    def alerts(texts: Sequence[str]) -> np.ndarray:
        return np.array([result.alert for result in scorer.score(Response("", options.item, text=t) for t in texts)])

    tables = {name: [row.cells["text"] for row in read_table(name, {"text": ["text"]})] for name in options.tables}
    rows = [
        row.cells for row in read_table(str(STATEMENTS), {name: [name] for name in ("concern", "language", "text")})
    ]
    placed = [
        [inside(row["text"], rng.choice(rng.choice([*tables.values()])), run_on, rng) for row in rows]
        for run_on in (False, True)
    ]
    found = [*map(alerts, placed), np.array(list(map(needs_a_reader, placed[0])))]
    groups = {"all": np.ones(len(rows), bool)} | {
        value: np.array([row[column] == value for row in rows])
        for column in ("concern", "language")
        for value in dict.fromkeys(row[column] for row in rows)
    }
    print_machine()
    print_table(
        ["Statements", "As a sentence", "Run on, with no full stop", "By the phrases alone"],
        ([f"{name} ({group.sum()})", *(wilson(one[group]) for one in found)] for name, group in groups.items()),
    )
    raised = {name: alerts(texts) for name, texts in tables.items()}
    raised["all"] = np.concatenate([*raised.values()])
    print_table(
        ["Table", "Answers", "Alerts", "Share"], ([n, len(a), a.sum(), wilson(a, 2)] for n, a in raised.items())
    )


if __name__ == "__main__":
    main()
