"""Ask a language model, at an OpenAI-compatible endpoint that the user names, for responses like two rare ones."""

import logging
import math
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from suremark.errors import SuremarkError
from suremark.items import Llm
from suremark_training.augmentation.meaning import pivotal
from suremark_training.augmentation.remedy import TRIES, RareLevel, Synthetic, Unavailable

if TYPE_CHECKING:
    import openai

RATIO = 10
PER_REQUEST = 5
KEY_VARIABLE = "SUREMARK_LLM_API_KEY"

_LISTED = re.compile(r"^\s*(?:\d+[.):]|[-*\u2022])\s+(.+)$", re.MULTILINE)
# Some models' templates open the block for them, and a reply that is cut off may never close it.
_THINKING = re.compile(r"\A.*</think>|<think>.*", re.DOTALL)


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
            reply = _complete(client, endpoint, _request(rare, examples), room, int(rng.integers(2**31)))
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

    with _connect(endpoint) as client:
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


def _connect(endpoint: Llm) -> "openai.OpenAI":
    """Students' responses go to the named endpoint and nowhere else, and none of the user's OpenAI settings go too."""
    import openai  # it is slow to import

    logging.getLogger("openai").setLevel(logging.WARNING)  # at OPENAI_LOG=debug it would log the requests
    return openai.OpenAI(
        base_url=endpoint.url,
        api_key="unused",  # each request sets its own header
        timeout=endpoint.timeout,
        max_retries=endpoint.retries,
        http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=False),
    )


def _complete(client: "openai.OpenAI", endpoint: Llm, request: str, room: int, seed: int) -> str:
    """Empty if the request is refused, as by a content filter. Errors never quote a reply: it may hold student work."""
    import openai

    key = os.environ.get(KEY_VARIABLE)
    headers: dict[str, Any] = dict.fromkeys(client.default_headers.keys() - {"Accept", "Content-Type"}, openai.omit)
    headers["Authorization"] = f"Bearer {key}" if key else openai.omit
    try:
        choice = client.chat.completions.create(
            model=endpoint.model,
            messages=[{"role": "user", "content": request}],
            temperature=openai.omit if endpoint.reasoning else 0.8,
            max_tokens=openai.omit if endpoint.reasoning else room,
            seed=seed,
            extra_headers=headers,
        ).choices[0]
        text = _THINKING.sub("", choice.message.content or "")
    except (openai.BadRequestError, openai.UnprocessableEntityError):
        return ""
    except openai.RateLimitError:
        raise SuremarkError(
            f"{endpoint.url} answered HTTP 429: a rate limit or a quota is used up. Check it, or raise llm.retries."
        ) from None
    except (openai.APIConnectionError, openai.InternalServerError):
        raise SuremarkError(
            f"{endpoint.url} gave no answer in {endpoint.retries + 1} tries. Check that it runs, or raise llm.timeout."
        ) from None
    except openai.APIStatusError as error:
        raise SuremarkError(
            f"{endpoint.url} answered HTTP {error.status_code}. Check llm.url, llm.model and {KEY_VARIABLE}."
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise SuremarkError(f"{endpoint.url} did not answer in the OpenAI chat format. Check llm.url.") from None
    return text.rpartition("\n")[0] if choice.finish_reason == "length" else text  # drop a cut-off line
