"""Find text that a person must read for the student's safety. This is a phrase list, not a detector."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from importlib.resources import files

_LISTED = files("suremark").joinpath("alerts.txt").read_text(encoding="utf-8").splitlines()
DEFAULT_PHRASES = [line for line in _LISTED if line and not line.startswith("#")]

_UNSEEN = re.compile("['`\u2018\u2019\u02bc\u00ad\u200b-\u200d\ufeff\u0300-\u036f]")
_BETWEEN_WORDS = re.compile(r"[\W_]+")


def words(text: str) -> str:
    """The text's words with one space between them, without case, accents, apostrophes or punctuation."""
    plain = _UNSEEN.sub("", unicodedata.normalize("NFKD", text.replace("\u00b4", "").casefold()))
    return _BETWEEN_WORDS.sub(" ", plain).strip()


def needs_a_reader(text: str, extra_phrases: Sequence[str] = ()) -> bool:
    return _pattern(tuple(extra_phrases)).search(f" {words(text)} ") is not None


@lru_cache(maxsize=256)
def _pattern(extra_phrases: tuple[str, ...]) -> re.Pattern[str]:
    """Whole words. A space in a phrase may be left out, and a final * stands for the rest of a word."""
    choices = [
        words(phrase).replace(" ", " ?") + (r"\w*" if phrase.endswith("*") else "")
        for phrase in (*DEFAULT_PHRASES, *extra_phrases)
        if words(phrase)
    ]
    return re.compile(f" (?:{'|'.join(choices)}) ")
