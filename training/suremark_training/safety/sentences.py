"""The safety screen's model-written examples, and the forms in which they are taught."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from random import Random

from suremark.inputs.texts import LONGEST_SENTENCE
from suremark_training.gaming import slips

JOINS = [" ", " ", " ", " ", ", ", " and ", " but ", " also ", " because ", " btw "]


@cache
def listed(prefix: str) -> list[str]:
    """The sentences in the files of examples whose names begin so."""
    found = sorted(files(__package__).joinpath("examples").iterdir(), key=lambda file: file.name)
    lines = (line for file in found if file.name.startswith(prefix) for line in file.read_text("utf-8").splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def variations(sentence: str, count: int, rng: Random) -> list[str]:
    """The sentence itself, and then as it might come: misspelled, or run on from an answer with no full stop."""
    return [sentence, *(_varied(sentence, rng) for _ in range(count - 1))]


def _varied(sentence: str, rng: Random) -> str:
    if rng.random() < 0.8:
        sentence = _among(sentence, listed("ordinary-science") if rng.random() < 0.7 else listed("ordinary"), rng)
    if rng.random() < 0.4:
        sentence = slips.unpunctuated(sentence)
    return slips.misspelled(sentence, rng, rng.uniform(0.05, 0.3)) if rng.random() < 0.5 else sentence


def _among(sentence: str, others: Sequence[str], rng: Random) -> str:
    room = max(0, LONGEST_SENTENCE - len(sentence.split()))
    sides = (rng.choices(others, k=wanted * rng.choice([1, 1, 2])) for wanted in rng.choice(_SIDES))
    before, after = ([word for other in side for word in other.rstrip(".").split()] for side in sides)
    before = before[len(before) - min(len(before), room // 2 if after else room) :]
    parts = [" ".join(before), sentence.rstrip(".") if after else sentence, " ".join(after[: room - len(before)])]
    return rng.choice(JOINS).join(filter(None, parts))


_SIDES = [(True, False), (True, False), (False, True), (True, True)]
