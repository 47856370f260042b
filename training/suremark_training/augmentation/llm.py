"""Ask a language model, at an OpenAI-compatible endpoint that the user names, for responses like two rare ones."""

import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from suremark.errors import SuremarkError
from suremark_training.augmentation.meaning import pivotal
from suremark_training.augmentation.remedy import TRIES, RareLevel, Synthetic, Unavailable
from suremark_training.endpoint import KEY_VARIABLE, complete, connect

if TYPE_CHECKING:
    import openai

RATIO = 10
PER_REQUEST = 5
TEMPERATURE = 0.8

_LISTED = re.compile(r"^\s*(?:\d+[.):]|[-*\u2022])\s+(.+)$", re.MULTILINE)


def llm(rare: RareLevel, rng: np.random.Generator) -> list[Synthetic]:
    endpoint = rare.item.llm
    if endpoint is None:
        raise Unavailable(
            "llm needs an endpoint, which will be sent students' responses. Name one in the item file, as in "
            f"`llm: {{url: 'http://127.0.0.1:8000/v1', model: NAME}}`, and put any key in {KEY_VARIABLE}."
        )
    wanted = rare.shortfall(RATIO)

    def answers(client: "openai.OpenAI") -> Iterator[Synthetic]:
        requests, empty = TRIES * math.ceil(wanted / PER_REQUEST), 0
        for _ in range(requests):
            parents = rng.permutation(rare.rows)[:2].tolist()
            examples = [rare.texts[row] for row in parents]
            room = 60 + PER_REQUEST * max(map(len, examples)) // 3
            reply, cut_off = complete(
                client, endpoint, _request(rare, examples), room, TEMPERATURE, int(rng.integers(2**31))
            )
            reply = reply.rpartition("\n")[0] if cut_off else reply  # without the unfinished line
            empty += not reply.strip()
            allowed = set(pivotal(" ".join(examples)))
            for line in _LISTED.findall(reply):
                if allowed.issuperset(pivotal(line)):
                    yield rare.synthetic("llm", parents, line.strip(' "*\r'))
        if empty and empty == requests:
            raise SuremarkError(
                f"{endpoint.url} refused all {empty} requests, or gave no answer. For a reasoning model, "
                "set llm.reasoning to true. Otherwise check llm.model, and the endpoint's content filter."
            )

    with connect(endpoint) as client:
        return rare.novel(answers(client), wanted)


def _request(rare: RareLevel, examples: list[str]) -> str:
    trait = rare.item.traits[rare.trait]
    quoted = "\n".join(f"- {' '.join(example.split())}" for example in examples)
    return (
        (f"Students were asked: {rare.item.prompt}\n" if rare.item.prompt else "")
        + f"Rubric category: {trait.description or rare.trait}\n"
        + f"These answers were scored {trait.levels[rare.level]} in that category:\n{quoted}\n\n"
        + f"Write {PER_REQUEST} more answers that a student might give, with the same ideas in other words. "
        + "Keep every negation, comparison and number as it is, and add none. "
        + "Reply with a numbered list, one answer on each line, and nothing else."
    )
