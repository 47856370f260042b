"""Talk to a language model at an OpenAI-compatible endpoint that the user named."""

import logging
import os
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from suremark.errors import SuremarkError
from suremark.items import Llm

if TYPE_CHECKING:
    import openai

KEY_VARIABLE = "SUREMARK_LLM_API_KEY"
# Some models' templates open the block for them, and a reply that is cut off may never close it.
_THINKING = re.compile(r"\A.*</think>|<think>.*", re.DOTALL)


class Reply(NamedTuple):
    text: str
    cut_off: bool = False


def connect(endpoint: Llm) -> "openai.OpenAI":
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


def complete(
    client: "openai.OpenAI", endpoint: Llm, content: Any, room: int, temperature: float, seed: int = 0
) -> Reply:
    """Empty if the request is refused, as by a content filter. Errors never quote a reply: it may hold student work."""
    import openai

    key = os.environ.get(KEY_VARIABLE)
    headers: dict[str, Any] = dict.fromkeys(client.default_headers.keys() - {"Accept", "Content-Type"}, openai.omit)
    headers["Authorization"] = f"Bearer {key}" if key else openai.omit
    try:
        choice = client.chat.completions.create(
            model=endpoint.model,
            messages=[{"role": "user", "content": content}],
            temperature=openai.omit if endpoint.reasoning else temperature,
            max_tokens=openai.omit if endpoint.reasoning else room,
            seed=seed,
            extra_headers=headers,
        ).choices[0]
        text = _THINKING.sub("", choice.message.content or "")
    except (openai.BadRequestError, openai.UnprocessableEntityError):
        return Reply("")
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
    return Reply(text, choice.finish_reason == "length")
