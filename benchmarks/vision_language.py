"""The drawing paper's other baseline: a vision-language model that is given the rubric, and no scored examples."""

import base64
import io
import re
import time
from collections.abc import Sequence

import numpy as np
from PIL import Image

from suremark import Response, SuremarkError
from suremark.inputs.drawings import decode, to_page
from suremark.items import Item, Llm
from suremark_training.endpoint import complete, connect

SIDE = 512
ROOM = 16  # tokens


def question(item: Item) -> str:
    (trait,) = item.traits.values()
    if not (item.prompt and trait.description):
        raise SuremarkError("The model needs a rubric. Give the item a `prompt`, and its trait a `description`.")
    return (
        f"A student was given this task: {item.prompt}\nScore the drawing by this rubric: {trait.description}\n"
        f"Answer with exactly one of: {', '.join(map(str, trait.levels))}."
    )


def named_level(reply: str, levels: Sequence[object]) -> int | None:
    """None unless the reply names one level and no other."""
    named = [k for k, level in enumerate(levels) if re.search(rf"(?<!\w){re.escape(str(level))}(?!\w)", reply, re.I)]
    return named[0] if len(named) == 1 else None


def score(item: Item, endpoint: Llm, responses: Sequence[Response]) -> tuple[np.ndarray, int, float]:
    """The levels, how many replies named none and so count as the first, and the milliseconds for one drawing."""
    (levels,), words, found = item.levels.values(), question(item), []
    started = time.perf_counter()
    with connect(endpoint) as client:
        for response in responses:
            Image.fromarray(to_page(decode(response.image), SIDE).pixels).save(file := io.BytesIO(), "PNG")
            image = {"url": f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"}
            content = [{"type": "image_url", "image_url": image}, {"type": "text", "text": words}]
            found.append(named_level(complete(client, endpoint, content, ROOM, temperature=0).text, levels))
    milliseconds = 1000 * (time.perf_counter() - started) / len(responses)
    return np.array([level or 0 for level in found]), found.count(None), milliseconds
