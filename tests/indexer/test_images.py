import contextlib
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from spred_reid.common.errors import BadImageError
from spred_reid.indexer import images
from spred_reid.indexer.budget import Budget
from spred_reid.indexer.images import decode
from support import encode

RED_OVER_BLUE = Image.fromarray(
    np.array([[[200, 30, 30]] * 32] * 32 + [[[30, 30, 200]] * 32] * 32, np.uint8)
)


def difference(image, expected):
    assert (image.mode, image.size) == ("RGB", expected.size)
    return np.abs(np.asarray(image, float) - np.asarray(expected, float)).mean()


@pytest.mark.parametrize("format", images.FORMATS)
def test_every_format_decodes_to_rgb(format):
    data = encode(RED_OVER_BLUE, format)
    assert difference(decode(data), RED_OVER_BLUE) < 5
    assert images.media_type(data) == f"image/{format.lower()}"


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_orientation_is_turned_upright(format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    on_its_side = RED_OVER_BLUE.transpose(Image.Transpose.ROTATE_90)
    assert difference(decode(encode(on_its_side, format, exif=exif)), RED_OVER_BLUE) < 5


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_sixteen_bit_grey_is_rescaled_not_clipped(format):
    ramp = np.array([[0, 0x4040, 0x8080, 0xFFFF]], np.uint16)
    decoded = np.asarray(decode(encode(Image.fromarray(ramp), format)))
    assert decoded[0, :, 0].tolist() == [0, 0x40, 0x80, 0xFF]


def test_cmyk_jpeg_looks_like_the_original():
    assert difference(decode(encode(RED_OVER_BLUE.convert("CMYK"), "JPEG")), RED_OVER_BLUE) < 5


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_invisible_pixels_have_no_effect(mode):
    def invisible(shade):
        if mode != "P":
            return encode(Image.new("RGBA", (4, 4), (shade, shade, shade, 0)).convert(mode))
        image = Image.new("P", (4, 4), 0)
        image.putpalette([shade] * 3)
        return encode(image, transparency=0)

    assert difference(decode(invisible(0)), decode(invisible(255))) == 0


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "WEBP"])
def test_truncated_image_is_refused_not_padded(format):
    grain = Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 32, 3), np.uint8))
    data = encode(grain, format)
    with pytest.raises(BadImageError, match="damaged"):
        decode(data[: len(data) * 3 // 4])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [8000, 20_000])
def test_too_many_pixels_are_refused(side):
    with pytest.raises(BadImageError, match="pixels"):
        decode(encode(Image.new("1", (side, side))))


def test_too_many_bytes_are_refused():
    with pytest.raises(BadImageError, match="32 MiB"):
        decode(encode(RED_OVER_BLUE) + bytes(images.MAX_BYTES))


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(images.FORMATS), st.integers(0, 200), st.binary(min_size=1, max_size=4))
def test_a_corrupted_file_decodes_to_rgb_or_is_refused(format, place, junk):
    data = bytearray(encode(RED_OVER_BLUE, format))
    data[place : place + len(junk)] = junk
    with contextlib.suppress(BadImageError):
        assert decode(bytes(data)).mode == "RGB"


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "I;16"])
def test_a_large_picture_decodes_as_its_parts_do(mode):
    tile = Image.fromarray(np.random.default_rng(0).integers(0, 255, (50, 700, 4), np.uint8))
    tall = Image.fromarray(np.tile(np.asarray(tile), (20, 1, 1))).convert(mode)
    part = np.asarray(decode(encode(tall.crop((0, 0, *tile.size)))))
    assert (np.asarray(decode(encode(tall))) == np.tile(part, (20, 1, 1))).all()


@pytest.mark.parametrize("use", [decode, images.check, images.for_browser])
def test_a_large_picture_waits_for_room_and_a_crop_does_not(use, monkeypatch):
    monkeypatch.setattr(images, "_BUDGET", Budget(1_500_000))
    large = encode(Image.new("L", (1000, 1000)), "TIFF")
    with pytest.raises(BadImageError):  # which must give its share back
        use(large[:-9000])
    with ThreadPoolExecutor(2) as pool:
        with images.decoded(large):
            second = pool.submit(use, large)
            pool.submit(use, encode(RED_OVER_BLUE, "TIFF")).result()
            assert not wait([second], 0.3).done
        second.result()
