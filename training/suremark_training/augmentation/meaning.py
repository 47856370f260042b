"""The words that no remedy may alter: negations, comparatives and numbers. English only."""

import re

WORD = re.compile(r"\w+(?:['\u2019.]\w+)*")

_NEGATION = re.compile(
    r"no|not|never|none|nor|neither|nothing|nobody|nowhere|without|cannot|hardly|barely|lack\w*|\w*n['\u2019]t"
    r"|(?:do|does|did|is|are|was|were|wo|ca|could|would|should|has|have|had)nt"
)
_COMPARISON = re.compile(
    r"more|most|less|least|fewer|fewest|than|same|equal\w*|differ\w*|better|best|worse|worst|(?:in|de)creas\w+"
    r"|(?:high|low|great|small|larg|bigg|fast|slow|quick|strong|weak|hott|cold|warm|cool|long|short|clos|near"
    r"|farth|furth|heavi|light|wid|narrow|dens|hard|soft|thick|thinn|sharp)e(?:r|st)"
)
_NUMBER = re.compile(
    r".*\d.*|zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif|six"
    r"|seven|eigh|nine)ty|hundreds?|thousands?|millions?|half|twice|once|double\w*|triple\w*|first|second|third|fourth"
)
# Anything shaped like a comparative or a negated word. It also catches "water", which costs only some variety.
_LOOKS_LIKE_ONE = re.compile(r"\w{2,}(?:er|est|less)|(?:un|non|anti|dis|in|im|ir|mis)\w{4,}")


def negates(text: str) -> bool:
    return any(_NEGATION.fullmatch(word) for word in WORD.findall(text.lower()))


def pivotal(text: str) -> list[str]:
    """The text's known negations, comparatives and numbers, in order."""
    patterns = (_NEGATION, _COMPARISON, _NUMBER)
    return [word for word in WORD.findall(text.lower()) if any(p.fullmatch(word) for p in patterns)]


def guarded(text: str) -> bool:
    """Whether the text might hold one, and so must be neither removed nor put in."""
    return bool(pivotal(text)) or any(_LOOKS_LIKE_ONE.fullmatch(word) for word in WORD.findall(text.lower()))
