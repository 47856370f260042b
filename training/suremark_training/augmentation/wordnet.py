"""Synonyms from WordNet's own database files."""

import os
from functools import cache
from pathlib import Path

from suremark_training.augmentation.remedy import Unavailable

FILES = {"NOUN": "noun", "VERB": "verb", "ADJ": "adj", "ADV": "adv"}  # by universal part of speech


def folder() -> Path:
    path = Path(os.environ.get("WNSEARCHDIR", "/usr/share/wordnet"))
    if not (path / "index.noun").is_file():
        raise Unavailable(
            "alp needs WordNet. Install Debian's wordnet-base, or set WNSEARCHDIR to the folder that holds index.noun."
        )
    return path


@cache
def synonyms(lemma: str, part_of_speech: str) -> tuple[str, ...]:
    """The other single words for the lemma's commonest sense."""
    name = FILES.get(part_of_speech)
    if name is None or lemma not in _commonest_senses(name):
        return ()
    with (folder() / f"data.{name}").open("rb") as data:
        data.seek(_commonest_senses(name)[lemma])
        _, _, _, count, *rest = data.readline().decode().split()
    return tuple(word for word in rest[: 2 * int(count, 16) : 2] if word.isalpha() and word.islower() and word != lemma)


@cache
def _commonest_senses(name: str) -> dict[str, int]:
    """A line of the index is a lemma, its part of speech, its number of senses, ..., and each sense's offset."""
    lines = (folder() / f"index.{name}").read_text().splitlines()
    entries = (line.split() for line in lines if not line.startswith(" "))
    return {entry[0]: int(entry[-int(entry[2])]) for entry in entries}
