"""Notice a text that declines to answer, and says nothing else."""

import re

from suremark.inputs.texts import words

LONGEST = 100  # characters; no refusal is longer, which also bounds the pattern's work

_DONT = r"(?:i )?(?:really |honestly |just |still )?(?:do ?not|do?n ?t|did ?not|didnt|can ?not|cant)(?: really| even)?"
_REFUSALS = [
    r"i ?d ?k+|idek|idc|idr|(?:i )?dunno",
    rf"{_DONT} (?:know|kno|no|now|remember|understand|get it|care)",
    r"(?:i )?(?:really )?(?:have |got )?no (?:idea|clue)|(?:im |i am )?not sure|i forg[oe]t",
    r"i (?:refuse to|wont|will not|dont want to|do not want to) (?:answer|do)|(?:im|i am) not (?:doing|answering)",
    r"no answer|no comment|n a",
    r"(?:yo )?no (?:lo )?(?:se|entiendo|me acuerdo)|(?:no tengo|ni) idea",
]
_ASIDES = (
    r"sorry|sry|lol|lmao|haha|um+|uh+|tbh|honestly|well|ok|so|and|really|either|at all|it|this|that|one|"
    r"(?:the|this) (?:answer|question)|how to (?:do|answer)|what to (?:do|say|write|put)|lo siento|la respuesta"
)
# "idk, maybe osmosis" has a word that is in neither list, so it is an answer.
_PATTERN = re.compile(rf"(?:(?:{_ASIDES}) )*(?:(?:{'|'.join(_REFUSALS)}) (?:(?:{_ASIDES}) )*)+")


def is_refusal(text: str) -> bool:
    if len(text) > LONGEST:
        return False
    return not text.strip("?¿ \n") or _PATTERN.fullmatch(f"{words(text)} ") is not None
