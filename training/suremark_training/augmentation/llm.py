"""Ask a language model, at an OpenAI-compatible endpoint that the user names, for responses like two rare ones."""

import math
import os
import re
from collections.abc import Iterator

import numpy as np
import urllib3

from suremark.errors import SuremarkError
from suremark.items import Llm
from suremark_training.augmentation.meaning import pivotal
from suremark_training.augmentation.remedy import TRIES, Need, Synthetic, Unavailable

RATIO = 10
PER_REQUEST = 5
KEY_VARIABLE = "SUREMARK_LLM_API_KEY"

_LISTED = re.compile(r"^\s*(?:\d+[.):]|[-*\u2022])\s+(.+)$", re.MULTILINE)


def llm(need: Need, rng: np.random.Generator) -> list[Synthetic]:
    endpoint = need.item.llm
    if endpoint is None:
        raise Unavailable(
            "llm needs an endpoint, which will be sent students' responses. Name one in the item file, as in "
            f"`llm: {{url: 'http://127.0.0.1:8000/v1', model: NAME}}`, and put any key in {KEY_VARIABLE}."
        )
    wanted = need.shortfall(RATIO)

    def answers() -> Iterator[Synthetic]:
        for _ in range(TRIES * math.ceil(wanted / PER_REQUEST)):
            parents = rng.permutation(need.rare)[:2].tolist()
            examples = [need.texts[row] for row in parents]
            room = 60 + PER_REQUEST * max(map(len, examples)) // 3
            reply = _complete(endpoint, _request(need, examples), room, int(rng.integers(2**31)))
            allowed = set(pivotal(" ".join(examples)))
            for line in _LISTED.findall(reply):
                if allowed.issuperset(pivotal(line)):
                    yield need.row("llm", parents, line.strip(' "*\r'))

    return need.novel(answers(), wanted)


def _request(need: Need, examples: list[str]) -> str:
    trait = need.item.traits[need.trait]
    quoted = "\n".join(f"- {' '.join(example.split())}" for example in examples)
    return (
        (f"Students were asked: {need.item.prompt}\n" if need.item.prompt else "")
        + f"Rubric category: {trait.description or need.trait}\n"
        + f"These answers were scored {trait.levels[need.level]} in that category:\n{quoted}\n\n"
        + f"Write {PER_REQUEST} more answers that a student might give, with the same ideas in other words. "
        + "Keep every negation, comparison and number as it is, and add none. "
        + "Reply with a numbered list, one answer on each line, and nothing else."
    )


def _complete(endpoint: Llm, request: str, room: int, seed: int) -> str:
    """Errors never quote the endpoint's reply, which may repeat the students' responses."""
    key = os.environ.get(KEY_VARIABLE)
    messages = [{"role": "user", "content": request}]
    retry = urllib3.Retry(
        endpoint.retries, allowed_methods=None, status_forcelist=(408, 429, 500, 502, 503, 504), backoff_factor=0.5
    )
    try:
        reply = urllib3.request(
            "POST",
            f"{endpoint.url.rstrip('/')}/chat/completions",
            json={"model": endpoint.model, "messages": messages, "temperature": 0.8, "max_tokens": room, "seed": seed},
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=endpoint.timeout,
            retries=retry,
            redirect=False,  # responses go to the named endpoint and nowhere else
        )
    except urllib3.exceptions.HTTPError:
        raise SuremarkError(
            f"{endpoint.url} gave no answer in {endpoint.retries + 1} tries. Check that it runs, or raise llm.timeout."
        ) from None
    if reply.status != 200:
        raise SuremarkError(
            f"{endpoint.url} answered HTTP {reply.status}. Check llm.url, llm.model and {KEY_VARIABLE}."
        )
    try:
        choice = reply.json()["choices"][0]
        text = choice["message"]["content"] or ""
    except (ValueError, LookupError, TypeError):
        raise SuremarkError(f"{endpoint.url} did not answer in the OpenAI chat format. Check llm.url.") from None
    return text.rpartition("\n")[0] if choice.get("finish_reason") == "length" else text  # drop a cut-off line
