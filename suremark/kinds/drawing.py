"""Drawings, sent as image files."""

import io
from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, cast

from PIL import Image

from suremark.errors import ResponseError
from suremark.inputs import drawings
from suremark.inputs.decoders import on_decoders
from suremark.kinds.kind import Costs, Kind, Screen, Screened, Setting, lacking
from suremark.models.hyperparameters import Hyperparameters
from suremark.results import Reason, Response
from suremark.screens import blank

if TYPE_CHECKING:
    from suremark.models.backbone import Backbone, ImageBackbone

LEAST_MEMORY = 2**19  # even a small file becomes a whole page
TYPICAL_TOKENS = 2_048  # about 20 views of 100 inked patches


class DrawingScreen(Screen):
    def __init__(self, setting: Setting) -> None:
        self._starter = None if setting.starter is None else drawings.decode(setting.starter)
        self._starter_page = cache(self._fit_starter)

    def check(self, responses: Sequence[Response]) -> list[Screened]:
        return on_decoders(self._check, responses)

    def prepare(self, responses: Sequence[Response], backbone: "Backbone") -> list[Screened]:
        return on_decoders(partial(self._prepare, size=cast("ImageBackbone", backbone).size), responses)

    def _check(self, response: Response) -> Screened:
        image = self._read(response)
        return image if isinstance(image, Screened) else Screened()

    def _prepare(self, response: Response, size: int) -> Screened:
        image = self._read(response)
        if isinstance(image, Screened):
            return image
        # Trimming would move a drawing against the starter image that it is compared with.
        page = drawings.to_page(image, size, trim=self._starter is None)
        faint = blank.is_nearly_blank(page, self._starter_page(size))
        return Screened(page, Reason.NEARLY_BLANK if faint else Reason.NONE)

    def _read(self, response: Response) -> Image.Image | Screened:
        """The drawing, or why there is none."""
        if response.image is None:
            return Screened.failure(lacking(response, "an image"))
        try:
            image = drawings.decode(response.image)
        except ResponseError as error:
            return Screened.failure(error)
        return Screened(reason=Reason.BLANK) if blank.is_blank(image, self._starter) else image

    def _fit_starter(self, size: int) -> drawings.Page | None:
        return None if self._starter is None else drawings.to_page(self._starter, size, trim=False)


def _memory(response: Response) -> int:
    return 0 if response.image is None else max(len(response.image), LEAST_MEMORY)


def _specimen() -> Response:
    Image.radial_gradient("L").save(file := io.BytesIO(), "PNG")
    return Response("", "", image=file.getvalue())


DRAWING = Kind(
    name="drawing",
    title="Drawings",
    columns=("image",),
    own_keys=("starter",),
    screen=DrawingScreen,
    costs=Costs(
        express=4,
        express_bytes=16 * 2**20,
        chunk=16,
        chunk_bytes=32 * 2**20,
        by_size=False,
        block=32,
        memory=_memory,
        tokens=lambda _: TYPICAL_TOKENS,
    ),
    specimen=_specimen,
    family="vit",
    default_backbone="vit_base_patch16_clip_224.openai",
    frozen=Hyperparameters(views=8),
    lora=Hyperparameters(epochs=8, learning_rate=7e-4),
    has_words=False,
    has_views=True,
    takes_remedies=False,
)
