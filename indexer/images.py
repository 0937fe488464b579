"""The one decoder: uploads, queries, training and the gates all see the same pixels."""

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from importlib.util import find_spec

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from spred_reid.common.errors import BadImageError
from spred_reid.indexer.arrays import Pixels
from spred_reid.indexer.budget import Budget

FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF"]
if find_spec("pillow_heif"):
    from pillow_heif import register_heif_opener

    register_heif_opener()
    FORMATS.append("HEIF")
# glibc gives blocks this large straight back to the system. It would keep Pillow's usual 16 MiB
# ones in a pool for each thread, so that a server held a large picture's worth for every thread.
Image.core.set_block_size(2**28)  # type: ignore[attr-defined]
MAX_BYTES = 32 * 2**20
MAX_PIXELS = 50_000_000
_SMALL = 2**19
"""Pictures of up to this many pixels, as ordinary crops are, never wait for the budget."""
_BUDGET = Budget(MAX_PIXELS)
"""The pixels of larger pictures that all of a process's threads may be decoding at once."""
_BACKGROUND = (128, 128, 128, 255)
_TOO_MANY_PIXELS = f"it has over {MAX_PIXELS:,} pixels; crop the person out of it"


def decode(data: bytes) -> Image.Image:
    """Decode every pixel, upright, as 8-bit RGB. Prefer `decoded` for a short-lived picture."""
    with _loaded(_open(data)) as image:
        return _as_rgb(image)


@contextmanager
def decoded(data: bytes) -> Iterator[Image.Image]:
    """Decode as `decode` does, and count the picture against the budget until the block ends.

    Decode nothing else inside the block, since that could wait for this picture's own share.
    """
    with _loaded(_open(data)) as image, closing(_as_rgb(image)) as rgb:
        yield rgb


def check(data: bytes) -> None:
    """Raise if `decode` would. A JPEG is read to its end, but at an eighth of its size."""
    with _loaded(_open(data), draft=True) as image:
        _as_rgb(image.crop((0, 0, 1, 1)))


def for_browser(data: bytes) -> tuple[bytes, str]:
    """Return an image and its media type, as a JPEG if browsers cannot show it as it is."""
    if (kind := media_type(data)) not in {"image/tiff", "image/heif"}:
        return data, kind
    with decoded(data) as image:
        image.save(jpeg := io.BytesIO(), "JPEG", quality=95)
    return jpeg.getvalue(), "image/jpeg"


@contextmanager
def _loaded(image: Image.Image, *, draft: bool = False) -> Iterator[Image.Image]:
    """Wait for room in the budget, read the pixels, and free them before giving the room back."""
    # A draft is counted at its full size, because a progressive JPEG needs that much to be read.
    pixels = image.width * image.height
    with _BUDGET.share(pixels) if pixels > _SMALL else nullcontext(), closing(image):
        with _blaming_the_file():
            if draft:
                image.draft(None, (1, 1))
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
        yield image


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Pillow's decoders raise many unrelated types on damaged input.
        raise BadImageError(f"it is damaged or cut short ({error}); send it again") from error


def media_type(data: bytes) -> str:
    """Return the media type of an image, judged by its content."""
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
            raise BadImageError(
                "it is HEIC; send a JPEG, or install again with `make install FROM='.[heic]'`"
            ) from error
        raise BadImageError(f"it is not an image; send one of {', '.join(FORMATS)}") from error
    except Image.DecompressionBombError as error:
        raise BadImageError(_TOO_MANY_PIXELS) from error
    except Exception as error:
        raise BadImageError(f"its header is damaged ({error}); send it again") from error
    if image.width * image.height > MAX_PIXELS:
        raise BadImageError(_TOO_MANY_PIXELS)
    return image


@_blaming_the_file()
def _as_rgb(image: Image.Image) -> Image.Image:
    """Return an RGB copy. It is made in strips, since converting makes several copies more."""
    rows = max(1, _SMALL // image.width)
    if image.height <= rows:
        return _flattened(image)
    whole = Image.new("RGB", image.size)
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        whole.paste(_flattened(strip), (0, top))
    return whole


def _flattened(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # This is 16-bit grey, which convert() would clip to white.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, _BACKGROUND)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image.convert("RGB")
