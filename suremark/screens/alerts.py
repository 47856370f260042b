"""Find text that a person must read for the student's safety. This is a phrase list, not a detector."""

import re
from collections.abc import Sequence
from functools import lru_cache
from importlib.resources import files

from suremark.inputs.texts import words

_LISTED = files(__package__).joinpath("alerts.txt").read_text(encoding="utf-8").splitlines()
DEFAULT_PHRASES = [line for line in _LISTED if line and not line.startswith("#")]


def needs_a_reader(text: str, extra_phrases: Sequence[str] = ()) -> bool:
    return bool(text) and _pattern(tuple(extra_phrases)).search(f" {words(text)} ") is not None


@lru_cache(maxsize=256)
def _pattern(extra_phrases: tuple[str, ...]) -> re.Pattern[str]:
    """Whole words. A space in a phrase may be left out, and a final * stands for the rest of a word."""
    choices = [
        words(phrase).replace(" ", " ?") + (r"\w*" if phrase.endswith("*") else "")
        for phrase in (*DEFAULT_PHRASES, *extra_phrases)
        if words(phrase)
    ]
    return re.compile(f" (?:{'|'.join(choices)}) ")
