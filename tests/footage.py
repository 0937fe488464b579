"""Recordings whose frames say which they are, and a way to see what is cut out of them."""

import io
from dataclasses import replace
from typing import NamedTuple

import av
import numpy as np
from PIL import Image, ImageDraw

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats import detect
from support import encode, given, in_memory

PERSON = (16, 8, 32, 48)  # left, top, right and bottom


def frame(number, scale=1):
    """On blue stands a red person, whose green is ten times the frame's number."""
    picture = Image.new("RGB", (96, 64), (0, 0, 255))
    left, top, right, bottom = PERSON
    ImageDraw.Draw(picture).rectangle((left, top, right - 1, bottom - 1), (255, 10 * number, 0))
    return picture.resize((96 * scale, 64 * scale), Image.Resampling.NEAREST)


def stills(name, numbers, shift=0):
    return {name.format(number + shift): encode(frame(number)) for number in numbers}


def video(numbers=range(1, 13), format="mp4", codec="libx264", scale=1, spoil=None, **options):
    """It has ten frames a second, and a keyframe in every four. `spoil` is a packet's place."""
    options = {"g": "4", "bf": "0", "sc_threshold": "0", "threads": "1"} | options
    with av.open(data := io.BytesIO(), "w", format) as container:
        size = {"width": 96 * scale, "height": 64 * scale}
        stream = container.add_stream(codec, 10, options, bit_rate=10**6, **size)
        pictures = [av.VideoFrame.from_image(frame(number, scale)) for number in numbers]
        for picture in (*pictures, None):
            container.mux(stream.encode(picture))
    if spoil is not None:
        with av.open(io.BytesIO(data.getvalue())) as container:
            packet = list(container.demux())[spoil]
        data.seek(packet.pos)
        data.write(b"\xff" * packet.size)
    return data.getvalue()


def tracks(numbers):
    return "".join(f"{number},1,17,9,16,40,0.9,-1,-1,-1\n" for number in numbers)


class Cut(NamedTuple):
    frames: list[int | None]
    """The frame that each crop's person is from, or None if it is not just the person."""
    entries: list
    rejected: list[str]
    left_out: dict[str, int]
    warnings: str


def cut(files, annotations=None, name="boxes", **reading):
    how = given(**reading)
    if annotations is not None:
        data = annotations.encode() if isinstance(annotations, str) else annotations
        how = replace(given(per_track=0, **reading), annotations=in_memory(name, data))
    frames, entries, rejected = [], [], []
    with detect.from_files([in_memory(*file) for file in files.items()], how) as source:
        for entry in source.entries:
            try:
                pixels = np.asarray(Image.open(io.BytesIO(entry.read(2**20))))
            except InvalidInputError as error:
                rejected.append(str(error))
                continue
            is_person = (pixels[..., 0] > 128).mean() > 0.85 and len(pixels) % 40 == 0
            frames.append(round(np.median(pixels[..., 1]) / 10) if is_person else None)
            entries.append(entry)
    return Cut(frames, entries, rejected, dict(source.left_out), " ".join(source.warnings))
