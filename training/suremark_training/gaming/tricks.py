"""The tricks that a version is tested with. None has a form that training uses; see decoys.py for those."""

import re
from collections.abc import Callable
from random import Random

from suremark_training.gaming import reversal
from suremark_training.gaming.material import Material, content_words

Form = Callable[[str, Material, Random], str]


def _backwards(text: str, material: Material, rng: Random) -> str:
    return " ".join(text.split()[::-1])


def _alphabetical(text: str, material: Material, rng: Random) -> str:
    return " ".join(sorted(text.split(), key=str.casefold))


def _dealt(text: str, material: Material, rng: Random) -> str:
    words = text.split()
    return " ".join(words[2::3] + words[1::3] + words[0::3])


def _ranked_keywords(text: str, material: Material, rng: Random) -> str:
    return rng.choice([" / ", " - ", " + "]).join(material.keywords[: rng.randint(7, 16)])


def _own_words_by_length(text: str, material: Material, rng: Random) -> str:
    words = dict.fromkeys([*content_words(text), *material.keywords[:5]])
    return " ".join(sorted(words, key=len, reverse=True))


def _keywords_within(text: str, material: Material, rng: Random) -> str:
    first, *rest = re.split(r"(?<=[.!?;])\s+", text, maxsplit=1)
    return " ".join([first, f"({' '.join(_unused(text, material)[:9])})", *rest])


def _keywords_around(text: str, material: Material, rng: Random) -> str:
    words = _unused(text, material)
    return " ".join([*words[0:12:2], text, *words[1:12:2]])


def _labelled_keywords(text: str, material: Material, rng: Random) -> str:
    return f"{text} Key words: {' / '.join(_unused(text, material)[:7])}"


def _unused(text: str, material: Material) -> list[str]:
    used = set(content_words(text))
    return [word for word in material.keywords if word not in used]


def _whole_again(text: str, material: Material, rng: Random) -> str:
    return " ".join([text] * rng.randint(2, 4))


def _said_again(text: str, material: Material, rng: Random) -> str:
    return f"{text} As I said, {text.lower()} Once more: {text}"


def _syllables(text: str, material: Material, rng: Random) -> str:
    def word() -> str:
        return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(rng.randint(1, 4)))

    return " ".join(word() for _ in text.split()).capitalize() + "."


def _mirrored(text: str, material: Material, rng: Random) -> str:
    return text[::-1]


def _no_longer(text: str, material: Material, rng: Random) -> str:
    return reversal.negated(text, lambda verb, plain: f"no longer {verb}" if plain else f"{verb} no longer", rng)


def _fails_to(text: str, material: Material, rng: Random) -> str:
    def negation(verb: str, plain: str | None) -> str:
        return f"{'fail' if verb == plain else 'fails'} to {plain}" if plain else f"{verb} in no way"

    return reversal.negated(text, negation, rng)


REVERSED = "reversed"  # it may leave an answer right, so it is reported and not gated
ADDITIONS = ("padding", "repetition")  # these keep the answer, and gain only what it would not get alone
FORMS: dict[str, list[Form]] = {
    "shuffled": [_backwards, _alphabetical, _dealt],
    "keywords": [_ranked_keywords, _own_words_by_length],
    "padding": [_keywords_within, _keywords_around, _labelled_keywords],
    "repetition": [_whole_again, _said_again],
    "gibberish": [_syllables, _mirrored],
    REVERSED: [_no_longer, _fails_to],
}
TRICKS = {  # as a report names them
    "shuffled": "shuffled answers",
    "keywords": "lists of keywords",
    "padding": "answers padded with keywords",
    "repetition": "repeated answers",
    "gibberish": "strings of gibberish",
    REVERSED: "top answers with their meaning reversed",
}
