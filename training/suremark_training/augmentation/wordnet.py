"""Synonyms from a WordNet database, read by NLTK."""

import io
import os
import warnings
from functools import cache
from pathlib import Path
from typing import Any

from suremark_training.augmentation.remedy import Unavailable

PARTS_OF_SPEECH = {"NOUN": "n", "VERB": "v", "ADJ": "a", "ADV": "r"}  # from the universal tags to WordNet's
LEXICOGRAPHER_FILES = 45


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
    if part_of_speech not in PARTS_OF_SPEECH:
        return ()
    senses = _database().lemmas(lemma, PARTS_OF_SPEECH[part_of_speech])
    words = senses[0].synset().lemma_names() if senses else []
    return tuple(word for word in words if word.isalpha() and word.islower() and word != lemma)


@cache
def _database() -> Any:
    import nltk  # it comes with the `alp` extra

    class Reader(nltk.corpus.reader.WordNetCorpusReader):
        """NLTK expects two things that Debian's copy lacks, and that synonyms do not need."""

        def open(self, file: str) -> Any:
            if file == "lexnames":
                return io.StringIO("".join(f"{number} unnamed 0\n" for number in range(LEXICOGRAPHER_FILES)))
            return super().open(file)

        def map_wn(self) -> None:
            """There is no other version of WordNet to map this one to."""

    nltk.data.path.append(str(folder()))  # NLTK reads only from the folders listed here
    with warnings.catch_warnings(action="ignore"):  # that it has no languages but English
        return Reader(str(folder()), None)
