"""Train each item with the defaults, score its test table over gRPC, and report agreement and deferral.

Most test tables have one rater, so final scores cannot be judged on them; see automation.py for those.
Each item is also sent the other items' test responses of its kind, to see how many it refuses to score.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from common import headline, live_item, suggested, test_table, with_interval
from printing import print_machine, print_table
from suremark import Client, Result, Store
from suremark.items import Item
from suremark_cli.background import running_service


def share(results: list[Result], **facts: str) -> float:
    return float(np.mean([all(getattr(r, name) == value for name, value in facts.items()) for r in results]))


def agreement(item: Item, results: list[Result], human: np.ndarray, students: np.ndarray) -> list[object]:
    scored, engine = np.array([result.decision == "scored" for result in results]), suggested(item, results)
    name, statistic = headline(item, human, engine)
    return [
        f"{item.id} ({len(results)})",
        name,
        with_interval(statistic, students),
        f"{scored.mean():.1%}",
        f"{(human != engine)[scored].mean(0).max():.1%}" if scored.any() else "",
        f"{share(results, reason='low_confidence'):.1%}",
        f"{share(results, reason='unfamiliar'):.1%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--store", required=True, type=Store)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    items = [live_item(folder, arguments.store, arguments.set) for folder in arguments.folders]
    tables = [test_table(item, folder) for item, folder in zip(items, arguments.folders, strict=True)]

    own, foreign = [], []
    with running_service(arguments.store.location) as service, Client(service.address) as client:
        for item, (responses, human, students) in zip(items, tables, strict=True):
            own.append(agreement(item, client.score(responses), human, students))
            for other, (theirs, _, _) in zip(items, tables, strict=True):
                if other is not item and other.kind == item.kind:
                    results = client.score(replace(response, item=item.id) for response in theirs)
                    refused, unfamiliar = 1 - share(results, decision="scored"), share(results, reason="unfamiliar")
                    foreign.append([item.id, other.id, f"{refused:.1%}", f"{unfamiliar:.1%}"])
    print_machine()
    shares = ["Scored", "Disagreement among scored", "Low confidence", "Unfamiliar"]
    print_table(["Item (test rows)", "Statistic", "Engine", *shares], own)
    print_table(["Item", "Sent the responses of", "Not scored", "Unfamiliar"], foreign)


if __name__ == "__main__":
    main()
