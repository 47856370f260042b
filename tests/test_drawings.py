import contextlib
import random
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from helpers import encoded
from suremark import Response
from suremark.errors import ResponseError
from suremark.inputs.decoders import on_decoders
from suremark.inputs.drawings import FORMATS, decode, to_page
from suremark.limits import MAX_IMAGE_BYTES
from suremark.models.views import fixed_views, in_patches, random_views, render
from suremark.screens.blank import is_blank, is_nearly_blank
from suremark_training.data.synthetic_items import draw_diffusion

PLAIN = draw_diffusion(2, random.Random(0)).crop((0, 0, 448, 400)).convert("L").point(lambda v: 255 * (v > 200))


def page(data):
    return to_page(decode(data), 224)


def transparent():
    image = Image.new("RGBA", PLAIN.size)
    image.putalpha(ImageOps.invert(PLAIN))
    return encoded(image)


def palette():
    image = Image.fromarray((np.asarray(PLAIN) > 0).astype(np.uint8))
    image.putpalette([0, 0, 0, 0, 0, 0])
    return encoded(image, transparency=1, bits=8)


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(PLAIN.rotate(90, expand=True), exif=exif)


FORMS = {
    "alpha": transparent,
    "palette transparency": palette,
    "EXIF rotation": rotated,
    "1-bit": lambda: encoded(PLAIN.convert("1"), "TIFF"),
    "16-bit": lambda: encoded(Image.fromarray(np.asarray(PLAIN).astype(np.uint16) * 256 + 200)),
    "CMYK": lambda: encoded(PLAIN.convert("CMYK"), "TIFF"),
    "GIF": lambda: encoded(PLAIN, "GIF"),
    "BMP": lambda: encoded(PLAIN, "BMP"),
    "WebP": lambda: encoded(PLAIN, "WEBP", lossless=True),
    "HEIC": lambda: encoded(PLAIN.convert("RGB"), "HEIF", quality=-1, chroma=444, matrix_coefficients=0),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_plain_page(form):
    np.testing.assert_array_equal(page(FORMS[form]()).pixels, page(encoded(PLAIN)).pixels)


def test_off_white_paper_becomes_white():
    scan = ImageOps.colorize(PLAIN, "black", (232, 224, 200))
    assert np.abs(page(encoded(scan)).pixels.astype(int) - page(encoded(PLAIN)).pixels).max() <= 2


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_gives_the_plain_page_but_for_its_noise(mode):
    found = page(encoded(PLAIN.convert(mode), "JPEG", quality=95))
    assert np.abs(found.pixels.astype(int) - page(encoded(PLAIN)).pixels).max() <= 8


@pytest.mark.parametrize(
    ("size", "corner"), [((4000, 400), (0, 0)), ((4000, 400), (1800, 0)), ((400, 3000), (0, 2600))]
)
def test_a_very_wide_or_tall_canvas_gives_the_page_of_its_drawing(size, corner):
    square, canvas = PLAIN.resize((400, 400)), Image.new("L", size, "white")
    canvas.paste(square, corner)
    np.testing.assert_array_equal(page(encoded(canvas)).pixels, page(encoded(square)).pixels)


def test_a_wide_canvas_is_neither_stretched_nor_cut():
    image = Image.new("L", (1120, 280), "white")
    for left in (0, 920):
        ImageDraw.Draw(image).rectangle((left, 40, left + 199, 239), "black")
    inked = page(encoded(image)).pixels[:, :, 0] < 128
    assert (inked.any(0).sum(), inked.any(1).sum()) == (80, 40)


@pytest.mark.parametrize("side", [600, 1500, 4000])
def test_a_line_one_pixel_wide_survives_on_any_canvas(side):
    image = Image.new("L", (side, side), "white")
    ImageDraw.Draw(image).line((0, side // 3, side, side // 3), "black")
    found = to_page(image.convert("RGB"), 224)
    assert (found.pixels.min(0) <= 255 - 40).all()


BAD_FILES = {
    "not an image": lambda: b"",
    "a PDF": lambda: encoded(PLAIN, "PDF"),
    "an SVG": lambda: b'<?xml version="1.0"?><svg width="9" height="9"/>',
    "cut off": lambda: encoded(PLAIN)[:-300],
    "several pages": lambda: encoded(PLAIN, "TIFF", save_all=True, append_images=[PLAIN]),
    "25 MB": lambda: bytes(MAX_IMAGE_BYTES + 1),
    "64 megapixels": lambda: encoded(Image.new("1", (8001, 8000))),
    "more than 64 megapixels": lambda: encoded(Image.new("1", (20_000, 20_000))),
}
UNDER_A_CAP = """
import resource, sys, psutil
from suremark.errors import ResponseError
from suremark.inputs.drawings import decode
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 60 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
for name in sys.argv[1:]:
    try:
        decode(open(name, "rb").read(26 * 2**20))
    except ResponseError as error:
        print(error.reason, error)
"""


def test_a_bad_file_is_refused_with_its_cause_in_little_memory_and_time(tmp_path):
    for cause, make in BAD_FILES.items():
        (tmp_path / cause).write_bytes(make())
    command = [sys.executable, "-c", UNDER_A_CAP, *BAD_FILES]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [cause in line for cause, line in zip(BAD_FILES, lines, strict=True)] == [True] * len(BAD_FILES)
    assert [line.split()[0] for line in lines] == ["unreadable"] * 5 + ["too_large"] * 3


SMALL = {kind: encoded(PLAIN.resize((60, 50)), kind) for kind in FORMATS}


@given(st.sampled_from(FORMATS), st.integers(0, 400), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_gives_a_page_or_our_own_error(kind, place, damage):
    data = SMALL[kind]
    with contextlib.suppress(ResponseError):
        assert page(data[:place] + damage + data[place + len(damage) :]).pixels.shape == (224, 224, 3)


@given(st.sampled_from(FORMATS), st.floats(0, 1))
def test_a_file_cut_anywhere_gives_the_whole_page_or_our_own_error(kind, share):
    data = SMALL[kind]
    with contextlib.suppress(ResponseError):
        np.testing.assert_array_equal(page(data[: int(share * len(data))]).pixels, page(data).pixels)


@given(st.sampled_from([b"", *(data[:12] for data in SMALL.values())]), st.binary(max_size=200))
def test_any_bytes_give_a_page_or_our_own_error(start, rest):
    with contextlib.suppress(ResponseError):
        assert page(start + rest).pixels.shape == (224, 224, 3)


@given(st.integers(1, 3000), st.integers(1, 30), st.booleans())
def test_any_shape_gives_a_page_with_its_ink(long, short, tall):
    image = Image.new("RGB", (short, long) if tall else (long, short), "white")
    image.putpixel((image.width - 1, image.height - 1), (0, 0, 0))
    assert to_page(image, 224).pixels.min() < 255


def test_only_an_untouched_canvas_is_blank():
    assert is_blank(Image.new("RGB", (2000, 2000), "white"))
    assert is_blank(Image.new("RGBA", (50, 50)))
    dot, faint, white_ink = (
        Image.new("RGB", (2000, 2000), "white"),
        PLAIN.point(lambda v: max(v, 240)),
        Image.new("RGBA", PLAIN.size, "white"),
    )
    dot.putpixel((777, 777), (0, 0, 0))
    white_ink.putalpha(ImageOps.invert(PLAIN))
    for doubtful in (dot, faint.convert("RGB"), white_ink, Image.new("RGB", (50, 50), "black")):
        assert not is_blank(doubtful)
        assert is_nearly_blank(to_page(doubtful, 224))
    assert not is_nearly_blank(page(encoded(PLAIN)))


def test_a_starter_image_is_blank_only_while_untouched():
    starter = PLAIN.convert("RGB")
    touched, drawn = starter.copy(), starter.copy()
    touched.putpixel((5, 5), (0, 0, 0))
    ImageDraw.Draw(drawn).circle((30, 30), 25, "red")
    resaved = decode(encoded(starter, "JPEG"))
    assert [is_blank(image, starter) for image in (starter, touched, resaved, drawn)] == [True, False, False, False]
    doubtful = [is_nearly_blank(to_page(image, 224), to_page(starter, 224)) for image in (touched, resaved, drawn)]
    assert doubtful == [True, True, False]


def test_views_keep_the_whole_page_and_neither_flip_nor_stretch():
    torch.manual_seed(0)
    transforms = torch.cat([fixed_views(range(200)), random_views(500)])
    turn, shift = transforms[:, :, :2], transforms[:, :, 2:]
    corners = torch.linalg.solve(turn, torch.tensor([[-1.0, -1, 1, 1], [-1, 1, -1, 1]]) - shift)
    assert corners.abs().max() <= 1 + 1e-5
    torch.testing.assert_close(turn.mT @ turn, torch.eye(2) * turn.det()[:, None, None])
    assert len(fixed_views(range(20)).flatten(1).unique(dim=0)) == 20


def test_views_are_those_of_torchs_own_affine_grid_and_the_first_is_the_page():
    ink, transforms = torch.rand(3, 3, 32, 32), fixed_views([0, 1, 2])
    grid = torch.nn.functional.affine_grid(transforms, ink.shape, align_corners=False)
    expected = torch.nn.functional.grid_sample(ink, grid, align_corners=False)
    torch.testing.assert_close(expected[0], ink[0], atol=1e-4, rtol=0)
    torch.testing.assert_close(render(ink, transforms, 16), in_patches(expected, 16), atol=1e-4, rtol=0)


def test_a_sliver_is_refused_before_it_is_decoded():
    with pytest.raises(ResponseError, match="65,535 pixels long"):
        decode(encoded(Image.new("1", (1, 2**16))))


def test_large_images_are_decoded_one_at_a_time_and_hold_up_no_small_one():
    large, small = (Response(str(side), "", image=encoded(Image.new("1", (side, side)))) for side in (4_001, 9))
    started, small_done = [], threading.Event()

    def work(response):
        if response is small:
            time.sleep(0.1)
            small_done.set()
        else:
            started.append(small_done.is_set())
        return small_done.wait(10)

    assert on_decoders(work, [large, large, large, small]) == [True] * 4
    assert started.count(False) <= 1
