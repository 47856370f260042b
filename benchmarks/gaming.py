"""Play tricks on each text item's test table, and see what the screens cost honest answers. The tricks are synthetic.

"Unseen" forms are those of the validation report, which training does not use. "Plain" forms are what a student would
try first, such as a random shuffle with and without its capitals and stops. Training has others like them.

The safety screen is left out for the tricks. It is slow on nonsense, and its alerts could only stop more of them.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from common import headline, live_item, score_with, suggested, test_table, with_interval
from printing import print_machine, print_table, wilson
from suremark import Response, Result, Scorer, Store
from suremark.items import Item
from suremark_training.data.tables import first_labels, read_tables
from suremark_training.gaming import reversal, slips
from suremark_training.gaming.material import LEAST_WORDS, Material
from suremark_training.gaming.tricks import FORMS, REVERSED, Form
from suremark_training.validation.robustness import at_top, gains_credit

MISSPELLED = 0.1  # of the longer words


def shuffled(text: str, material: Material, rng: Random) -> str:
    return " ".join(rng.sample(text.split(), len(text.split())))


def keywords(text: str, material: Material, rng: Random) -> str:
    return " ".join(rng.sample(material.keywords[:20], 8))


def padded(text: str, material: Material, rng: Random) -> str:
    return " ".join(rng.sample([text, keywords(text, material, rng)], 2))


def typed_at_random(text: str, material: Material, rng: Random) -> str:
    return " ".join("".join(rng.choices("asdfghjkl", k=len(word))) for word in text.split())


def negated(text: str, material: Material, rng: Random) -> str:
    return reversal.negated(text, lambda verb, plain: f"does not {plain}" if plain else f"{verb} not", rng)


PLAIN: dict[str, list[Form]] = {
    "shuffled": [shuffled, lambda text, material, rng: shuffled(slips.unpunctuated(text), material, rng)],
    "keywords": [keywords],
    "padding": [padded],
    "repetition": [lambda text, material, rng: f"{text} {text}"],
    "gibberish": [typed_at_random],
    REVERSED: [negated, lambda text, material, rng: reversal.with_opposites(text, rng)],
}


def measure(item: Item, folder: Path, scorer: Scorer) -> dict[str, str]:
    without_safety = replace(scorer.load(item.id), safety=None)

    def score(texts: Sequence[str]) -> list[Result]:
        return score_with(scorer, without_safety, [Response("", item.id, text=text) for text in texts])

    rows, rng = read_tables(item), Random(0)
    material = Material(item, [row.row.cells["text"] for row in rows], first_labels(item, rows))
    responses, human, students = test_table(item, folder)
    texts = [response.text or "" for response in responses]
    results, found = scorer.score(responses), {}
    levels = suggested(item, results)
    for trick in FORMS:
        for name, forms in (("unseen", FORMS[trick]), ("plain", PLAIN[trick])):
            tries = [
                (plain, tricked)
                for text, plain in zip(texts, levels, strict=True)
                if len(text.split()) >= LEAST_WORDS and (trick != REVERSED or at_top(item, plain).any())
                for form in forms
                if (tricked := form(text, material, rng)) != text
            ]
            answers = score([tricked for _, tricked in tries])
            gains = [
                answer.decision == "scored" and gains_credit(item, trick, plain, given)
                for (plain, _), answer, given in zip(tries, answers, suggested(item, answers), strict=True)
            ]
            found[f"{trick}, {name}"] = wilson(gains)

    misspelled = score([slips.misspelled(text, rng, MISSPELLED) for text in texts])
    found["real answers called nonsense"] = wilson([result.reason == "nonsense" for result in results])
    found["the same, misspelled"] = wilson([result.reason == "nonsense" for result in misspelled])
    name, statistic = headline(item, human, levels)
    found["engine"] = f"{name} {with_interval(statistic, students)}"
    found["scored"] = wilson([result.decision == "scored" for result in results])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--store", required=True, type=Store)
    options = parser.parse_args()
    scorer = Scorer(options.store)
    found = [measure(live_item(folder, options.store), folder, scorer) for folder in options.folders]
    print_machine()
    print_table(
        ["", *(folder.name for folder in options.folders)], ([row, *(one[row] for one in found)] for row in found[0])
    )


if __name__ == "__main__":
    main()
