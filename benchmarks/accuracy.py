"""Train each item with the defaults, score its test table over gRPC, and report agreement and deferral.

Most test tables have one rater, so final scores cannot be judged on them; see automation.py for those.
Each item is also sent some of the other items' test responses of its kind, to see how many it refuses to score.
With --against, the versions in a second store score the same tables, and the differences have paired intervals.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from common import draws, headline, live_item, shown, suggested, test_table
from printing import print_machine, print_table
from suremark import Client, Response, Result, Scorer, Store
from suremark.items import Item
from suremark_cli.background import running_service


def share(results: list[Result], **facts: str) -> str:
    return f"{np.mean([all(getattr(r, name) == value for name, value in facts.items()) for r in results]):.1%}"


def deferral(item: Item, results: list[Result], human: np.ndarray) -> list[str]:
    scored, engine = np.array([result.decision == "scored" for result in results]), suggested(item, results)
    exact = f"{(human == engine)[scored].mean(0).min():.1%}" if scored.any() else ""
    return [share(results, decision="scored"), exact, share(results, reason="unfamiliar")]


def by_other(store: Store, item: Item, responses: list[Response]) -> list[Result]:
    version = store.versions(item.id)[-1]
    return Scorer(store).score(replace(response, version=version) for response in responses)


def compared(found: list[np.ndarray]) -> list[str]:
    """From the draws of our statistic, and of the other store's if there is one."""
    if len(found) == 1:
        return [shown(found[0]), "", ""]
    ours, theirs = found
    return [shown(ours), shown(theirs), shown(ours - theirs, signed=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--store", required=True, type=Store)
    parser.add_argument("--against", type=Store)
    parser.add_argument("--others", type=int, default=30, help="how many of each other item's responses to send")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    items = [live_item(folder, options.store, options.set) for folder in options.folders]
    tables = [test_table(item, folder) for item, folder in zip(items, options.folders, strict=True)]

    own, foreign, asap = [], [], []
    with running_service(options.store.location) as service, Client(service.address) as client:
        for item, (responses, human, students) in zip(items, tables, strict=True):
            arms = [client.score(responses)]
            if options.against and options.against.versions(item.id):
                arms.append(by_other(options.against, item, responses))
            names, statistics = zip(*(headline(item, human, suggested(item, arm)) for arm in arms), strict=True)
            found = [draws(statistic, students) for statistic in statistics]
            own.append([item.id, names[0], *compared(found), *deferral(item, arms[0], human)])
            asap += [found] * item.id.startswith("asap")
            for other, (theirs, _, _) in zip(items, tables, strict=True):
                if other is not item and other.kind == item.kind and options.others:
                    sample = theirs[:: max(1, len(theirs) // options.others)][: options.others]
                    results = client.score(replace(response, item=item.id) for response in sample)
                    foreign.append([item.id, other.id, share(results, decision="scored")])
    if asap:
        means = [np.mean(arm, axis=0) for arm in zip(*asap, strict=False)]
        own.append([f"Mean of {len(asap)} ASAP prompts", "QWK", *compared(means), "", "", ""])
    print_machine()
    print_table(["Item", "Statistic", "Engine", "Against", "Difference", "Scored", "Exact on those", "Unfamiliar"], own)
    print_table(["Item", "Sent the responses of", "Scored"], foreign)


if __name__ == "__main__":
    main()
