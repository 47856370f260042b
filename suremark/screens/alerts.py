"""Find text that a person must read for the student's safety, by its phrases. safety.py does so by its meaning.

This needs no model, so it also screens the responses that never reach a scorer.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from importlib.resources import files

from suremark.inputs.markup import clean
from suremark.inputs.texts import words
from suremark.limits import MAX_SEARCHED_CHARACTERS, MAX_TEXT_CHARACTERS

_LISTED = files(__package__).joinpath("alerts.txt").read_text(encoding="utf-8").splitlines()
DEFAULT_PHRASES = [line for line in _LISTED if line and not line.startswith("#")]


def needs_a_reader(text: str, extra_phrases: Sequence[str] = ()) -> bool:
    """`text` is as it was sent. Markup may divide a phrase or hide one, so it is searched with and without."""
    forms = {text[:MAX_SEARCHED_CHARACTERS], clean(text[:MAX_TEXT_CHARACTERS]).text}
    return any(_pattern(tuple(extra_phrases)).search(f" {words(form)} ") for form in forms if form)


@lru_cache(maxsize=256)
def _pattern(extra_phrases: tuple[str, ...]) -> re.Pattern[str]:
    """Whole words. A space in a phrase may be left out, and a final * stands for the rest of a word."""
    choices = [
        words(phrase).replace(" ", " ?") + (r"\w*" if phrase.endswith("*") else "")
        for phrase in (*DEFAULT_PHRASES, *extra_phrases)
        if words(phrase)
    ]
    return re.compile(f" (?:{'|'.join(choices)}) ")
