"""Small invented files in the formats that users bring."""

import io
import json
import tarfile
import zipfile

import av
import openpyxl
from PIL import Image, ImageDraw

from support import encode

COLOURS = {1: (255, 0, 0), 2: (0, 0, 255)}


def workbook(*sheets):
    """A cell may be a (value, number format)."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row, cells in enumerate(rows, start=1):
            for place, cell in enumerate(cells, start=1):
                value, shown = cell if isinstance(cell, tuple) else (cell, None)
                made = sheet.cell(row, place, value)
                made.number_format = shown or made.number_format
    book.save(data := io.BytesIO())
    return data.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(files, packing=""):
    """A file whose content is text is a link to that path."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=f"w:{packing}") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def walkers(frames=20):
    """(frame, track, left, top, width, height), from 1. The second walks out of the picture."""
    for frame in range(1, frames + 1):
        yield frame, 1, 2 * frame, 5, 20, 40 + frame % 3
        yield frame, 2, 101 + 4 * frame, 51, 20, 40


def scenes(frames=20):
    pictures = [Image.new("RGB", (160, 96), (9 * n, 200, 9 * n)) for n in range(frames)]
    for frame, track, left, top, width, height in walkers(frames):
        corners = left - 1, top - 1, left + width - 2, top + height - 2
        ImageDraw.Draw(pictures[frame - 1]).rectangle(corners, COLOURS[track])
    return pictures


def frame_files(name="img1/{:06}.png", first=1, frames=20):
    return {name.format(n): encode(scene) for n, scene in enumerate(scenes(frames), first)}


def video(frames=20):
    with av.open(data := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("mpeg4", rate=10, width=160, height=96, bit_rate=10**7)
        for scene in (*scenes(frames), None):
            container.mux(stream.encode(scene and av.VideoFrame.from_image(scene)))
    return data.getvalue()


def mot(rest="1,-1,-1,-1", separator=",", frames=20):
    lines = (f"{','.join(map(str, box))},{rest}" for box in walkers(frames))
    return "\n".join(lines).replace(",", separator).encode()


def cvat(body):
    meta = "<meta><task><owner><email>a@example.org</email></owner></task></meta>"
    return f"<annotations><version>1.1</version>{meta}{body}</annotations>".encode()


def cvat_box(who, corners=(1, 4, 21, 45), **attributes):
    attributes = dict(zip(("xtl", "ytl", "xbr", "ybr"), corners, strict=True)) | attributes
    said = " ".join(f'{name}="{value}"' for name, value in attributes.items())
    return f'<box {said}><attribute name="who">{who}</attribute></box>'


def label_studio(*tasks):
    """Each task is a picture, then the results of each of its annotations."""
    return json.dumps(
        [
            {"data": {"image": picture}, "annotations": [{"result": found} for found in results]}
            for picture, *results in tasks
        ]
    ).encode()


def said(who, field="who", **box):
    size = {"id": "r1", "original_width": 160, "original_height": 96} if box else {}
    return {"from_name": field, "type": "textarea", "value": {"text": [who], **box}, **size}
