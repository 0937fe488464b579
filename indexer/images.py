"""The one decoder: uploads, queries, training and the gates all see the same pixels."""

import io
from importlib.util import find_spec

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from spred_reid.common.errors import BadImageError
from spred_reid.indexer.arrays import Pixels

FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF"]
if find_spec("pillow_heif"):
    from pillow_heif import register_heif_opener

    register_heif_opener()
    FORMATS.append("HEIF")
MAX_BYTES = 32 * 2**20
MAX_PIXELS = 50_000_000
_BACKGROUND = (128, 128, 128, 255)
_TOO_MANY_PIXELS = f"it has over {MAX_PIXELS:,} pixels; crop the person out of it"


def decode(data: bytes) -> Image.Image:
    """Decode every pixel, upright, as 8-bit RGB."""
    return _load(_open(data))


def check(data: bytes) -> None:
    """Raise if `decode` would. A JPEG is read to its end, but at an eighth of its size."""
    image = _open(data)
    image.draft(None, (1, 1))
    _load(image)


def for_browser(data: bytes) -> tuple[bytes, str]:
    """An image and its media type, as a JPEG if browsers cannot show it as it is."""
    if (kind := media_type(data)) not in {"image/tiff", "image/heif"}:
        return data, kind
    decode(data).save(jpeg := io.BytesIO(), "JPEG", quality=95)
    return jpeg.getvalue(), "image/jpeg"


def _load(image: Image.Image) -> Image.Image:
    try:
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _as_rgb(image)
    except Exception as error:  # Pillow's decoders raise many unrelated types on damaged input.
        raise BadImageError(f"it is damaged or cut short ({error}); send it again") from error


def media_type(data: bytes) -> str:
    """The media type of an image, judged by its content."""
    return Image.MIME[str(_open(data).format)]


def resize(image: Image.Image, size: tuple[int, int]) -> Pixels:
    """Stretch a decoded image to a model's (height, width)."""
    height, width = size
    return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))


def _open(data: bytes) -> Image.Image:
    if len(data) > MAX_BYTES:
        raise BadImageError(f"it is over {MAX_BYTES // 2**20} MiB; crop the person out of it")
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError as error:
        if data[4:10] in {b"ftyphe", b"ftypmi"} and "HEIF" not in FORMATS:
            raise BadImageError("it is HEIC; install spred-reid[heic], or send a JPEG") from error
        raise BadImageError(f"it is not an image; send one of {', '.join(FORMATS)}") from error
    except Image.DecompressionBombError as error:
        raise BadImageError(_TOO_MANY_PIXELS) from error
    except Exception as error:
        raise BadImageError(f"its header is damaged ({error}); send it again") from error
    if image.width * image.height > MAX_PIXELS:
        raise BadImageError(_TOO_MANY_PIXELS)
    return image


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, _BACKGROUND)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
