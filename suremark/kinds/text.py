"""Written responses."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from suremark.errors import ResponseError
from suremark.inputs.texts import Passage
from suremark.kinds.kind import Costs, Kind, Screen, Screened, lacking
from suremark.limits import check_text_length
from suremark.models.hyperparameters import Hyperparameters
from suremark.results import Reason, Response
from suremark.screens import blank
from suremark.screens.prompt import Prompt

if TYPE_CHECKING:
    from suremark.models.backbone import Backbone, TextBackbone


class TextScreen(Screen):
    def __init__(self, prompt: str | None, starter: bytes | None) -> None:
        self._prompt = Prompt(prompt or "")

    def check(self, responses: Sequence[Response]) -> list[Screened]:
        return [text if isinstance(text, Screened) else Screened() for text in map(self._read, responses)]

    def prepare(self, responses: Sequence[Response], backbone: "Backbone") -> list[Screened]:
        encoder, texts = cast("TextBackbone", backbone), list(map(self._read, responses))
        passages = iter(encoder.passages([text for text in texts if isinstance(text, str)]))
        return [text if isinstance(text, Screened) else self._screen(next(passages), encoder.window) for text in texts]

    def _read(self, response: Response) -> str | Screened:
        """The text as the model sees it, or why there is none."""
        if response.text is None:
            return Screened.failure(lacking(response, "a text"))
        try:
            check_text_length(len(response.text))
        except ResponseError as error:
            return Screened.failure(error)
        return Screened(reason=Reason.BLANK) if blank.is_blank_text(response.text) else response.text.strip()

    def _screen(self, passage: Passage, window: int) -> Screened:
        if passage.length > window:
            return Screened(reason=Reason.TOO_LONG)
        return Screened(passage, Reason.UNFAMILIAR if self._prompt.is_copied_in(passage.text) else Reason.NONE)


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
        chunk=512,
        chunk_bytes=2**17,
        by_size=True,
        block=512,
        memory=_memory,
        tokens=lambda text: text.length,
    ),
    family="encoder",
    default_backbone="sentence-transformers/all-MiniLM-L6-v2",
    hyperparameters=Hyperparameters(epochs=5, learning_rate=6e-4, ngram_share=0.3),
    has_views=False,
    has_cuts=True,
    takes_remedies=True,
)
