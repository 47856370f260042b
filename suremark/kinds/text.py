"""Written responses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from suremark.errors import ResponseError
from suremark.inputs.markup import Cleaned, clean
from suremark.inputs.texts import Passage
from suremark.kinds.kind import Costs, Kind, Screen, Screened, Setting, lacking
from suremark.limits import MAX_TEXT_CHARACTERS, check_text_length
from suremark.models.hyperparameters import Hyperparameters
from suremark.results import Reason, Response
from suremark.screens import blank
from suremark.screens.language import is_in_another
from suremark.screens.prompt import Prompt
from suremark.screens.refusal import is_refusal
from suremark.screens.repetition import is_repetitive

if TYPE_CHECKING:
    from suremark.models.backbone import Backbone, TextBackbone


class TextScreen(Screen):
    def __init__(self, setting: Setting) -> None:
        self._prompt, self._languages = Prompt(setting.prompt or ""), setting.languages or ()

    def check(self, responses: Sequence[Response]) -> list[Screened]:
        return [text if isinstance(text, Screened) else Screened() for text in map(self._read, responses)]

    def prepare(self, responses: Sequence[Response], backbone: "Backbone") -> list[Screened]:
        encoder, read = cast("TextBackbone", backbone), list(map(self._read, responses))
        passages = iter(encoder.passages([one.text for one in read if isinstance(one, Cleaned)]))
        return [one if isinstance(one, Screened) else self._screen(one, next(passages), encoder.window) for one in read]

    def _read(self, response: Response) -> Cleaned | Screened:
        """The text as the model sees it, or why the model does not see it."""
        if response.text is None:
            return Screened.failure(lacking(response, "a text"))
        cleaned = clean(response.text[:MAX_TEXT_CHARACTERS])
        try:
            check_text_length(len(response.text))
        except ResponseError as error:
            return replace(Screened.failure(error), text=cleaned.text)
        if blank.is_blank_text(cleaned.text):
            return Screened(reason=Reason.BLANK if cleaned.complete else Reason.UNFAMILIAR)
        if cleaned.complete and is_refusal(cleaned.text):
            return Screened(reason=Reason.REFUSAL, text=cleaned.text)
        return cleaned

    def _screen(self, cleaned: Cleaned, passage: Passage, window: int) -> Screened:
        if passage.length > window:
            return Screened(reason=Reason.TOO_LONG, text=cleaned.text)
        return Screened(passage, self._reason(cleaned), text=cleaned.text)

    def _reason(self, cleaned: Cleaned) -> Reason:
        if self._prompt.is_copied_in(cleaned.text):
            return Reason.COPIED_PROMPT
        if is_repetitive(cleaned.text):
            return Reason.NONSENSE
        if is_in_another(cleaned.text, self._languages):
            return Reason.OTHER_LANGUAGE
        return Reason.NONE if cleaned.complete else Reason.UNFAMILIAR


def _memory(response: Response) -> int:
    return 4 * len(response.text or "")  # UTF-8 takes up to four bytes a character


TEXT = Kind(
    name="text",
    title="Written responses",
    columns=("text",),
    own_keys=("alerts", "llm", "synthetic"),
    screen=TextScreen,
    costs=Costs(
        express=16,
        express_bytes=2**13,
        chunk=512,
        chunk_bytes=2**15,  # a few seconds of the default encoder on a CPU, so that queued chunks meet their deadline
        by_size=True,
        block=512,
        memory=_memory,
        tokens=lambda text: text.length,
    ),
    specimen=lambda: Response("", "", text="The particles move faster when the water is warm."),
    family="encoder",
    default_backbone="google/flan-t5-base",
    frozen=Hyperparameters(teams=2, ngram_shares=(0.15, 0.3, 0.5)),
    lora=Hyperparameters(epochs=5, learning_rate=6e-4, ngram_shares=(0.3,)),
    has_words=True,
    has_views=False,
    takes_remedies=True,
)
