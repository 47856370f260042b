"""Turn responses into a backbone's inputs, and notice those that confidence says nothing about."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from suremark import storage
from suremark.alerts import words
from suremark.errors import ResponseError, SuremarkError
from suremark.inputs import drawings
from suremark.items import Item
from suremark.limits import check_text_length
from suremark.results import Response

DECODERS = ThreadPoolExecutor(min(16, os.cpu_count() or 1))  # shared, which bounds the images held at full size
COPIED = 0.9  # a text with this share of its three-word runs in the prompt is the prompt copied out
_INVISIBLE = dict.fromkeys([*range(0x20), *range(0x200B, 0x2010), 0x2060, 0xFEFF])


@dataclass(frozen=True)
class Screened:
    input: Any = None  # None where the model cannot run
    reason: str = ""  # why it cannot be scored, whatever the model says
    error: ResponseError | None = None


class Screen:
    """Screens one item's responses for one backbone."""

    def __init__(self, item: Item, backbone: Any, starter: bytes | None) -> None:
        self._item, self._backbone, self.starter = item, backbone, starter
        self._starter = None if starter is None else drawings.decode(starter)
        self._starter_page = (
            None if self._starter is None else drawings.to_page(self._starter, backbone.size, trim=False)
        )
        self._prompt_runs = _runs(item.prompt or "")

    @classmethod
    def for_training(cls, item: Item, backbone: Any) -> "Screen":
        """With the starter image that the item file names. A version has its own copy."""
        try:
            return cls(item, backbone, storage.read(item.starter) if item.starter else None)
        except ResponseError as error:
            raise SuremarkError(f"Cannot use the starter image {item.starter}: {error}.") from None

    def __call__(self, responses: Sequence[Response]) -> list[Screened]:
        if self._item.kind == "drawing":
            return list(DECODERS.map(self._drawing, responses))
        refusals = [self._refuse_text(response) for response in responses]
        texts = [(r.text or "").strip() for r, refusal in zip(responses, refusals, strict=True) if refusal is None]
        passages = iter(self._backbone.passages(texts))
        return [refusal or self._passage(next(passages)) for refusal in refusals]

    def _drawing(self, response: Response) -> Screened:
        if response.image is None:
            return _wrong_content(response, "an image")
        try:
            image = drawings.decode(response.image)
        except ResponseError as error:
            return Screened(error=error)
        if drawings.is_blank(image, self._starter):
            return Screened(reason="blank")
        page = drawings.to_page(image, self._backbone.size, trim=self._starter is None)
        return Screened(page, "nearly_blank" if drawings.is_nearly_blank(page, self._starter_page) else "")

    def _refuse_text(self, response: Response) -> Screened | None:
        if response.text is None:
            return _wrong_content(response, "a text")
        try:
            check_text_length(len(response.text))
        except ResponseError as error:
            return Screened(error=error)
        return None if response.text.translate(_INVISIBLE).strip() else Screened(reason="blank")

    def _passage(self, passage: Any) -> Screened:
        if len(passage.tokens) > self._backbone.window:
            return Screened(reason="too_long")
        runs = _runs(passage.text) if self._prompt_runs else set()
        copied = len(runs) >= 3 and len(runs & self._prompt_runs) >= COPIED * len(runs)
        return Screened(passage, "unfamiliar" if copied else "")


def _wrong_content(response: Response, expected: str) -> Screened:
    reason = "no_content" if response.image is None and response.text is None else "wrong_kind"
    return Screened(error=ResponseError(reason, f"this item scores {expected}, and the response has none"))


def _runs(text: str) -> set[tuple[str, ...]]:
    sequence = words(text).split()
    return set(zip(sequence, sequence[1:], sequence[2:], strict=False))
