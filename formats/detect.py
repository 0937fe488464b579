"""Work out what a path or an upload holds, and hand it to the reader for that."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from spred_reid.common.errors import InvalidInputError, NotFoundError
from spred_reid.formats import archives, folders
from spred_reid.formats.boxes import annotations, frames, video
from spred_reid.formats.boxes.cropping import Recording, cut
from spred_reid.formats.boxes.regions import MAX_BYTES
from spred_reid.formats.boxes.stills import Decode
from spred_reid.formats.files import is_clutter, on_disk, suffix, walk
from spred_reid.formats.records import Entry, File, Reading, Source, refusal
from spred_reid.formats.sheets import manifests, sheets

_MANIFEST = re.compile(r"(?P<root>([^/]*/)?)manifest\.(csv|tsv|xlsx|jsonl)", re.IGNORECASE)
_BOXES = re.compile(r"(?P<root>(.*/)?)(gt/gt\.txt|annotations\.xml)")
_FOLDERS = {"cameras": "camera", "identities": "identity", "tracks": "track"}
_NESTED = refusal("It is an archive inside a folder or an archive. Give it by itself.")
_UNCUT = refusal("A video needs a tracker's boxes. Give them as its annotations.")


@dataclass(frozen=True)
class Given:
    """What comes with the files."""

    decode: Decode
    reading: Reading
    has_camera: bool = False
    """Whether the user named a camera for crops that have none."""
    manifest: File | None = None
    annotations: File | None = None
    beside: Sequence[File] = field(default=(), kw_only=True)
    """Files that lie beside the annotations, and describe them."""

    @property
    def required(self) -> list[str]:
        return [] if self.has_camera else ["camera"]


@contextmanager
def from_path(path: Path, given: Given) -> Iterator[Source]:
    """A folder, an archive, a manifest, a video or one image."""
    if not path.exists():
        raise NotFoundError(f"{path} does not exist. Give a folder, an archive or a manifest.")
    if path.is_dir():
        with ExitStack() as opened:
            yield _read(list(walk(path)), path.resolve().name, given, opened, packed=False)
    elif suffix(path.name) in sheets.SUFFIXES:
        _check_manifest(given)
        yield manifests.on_this_machine(path, given.required, given.reading)
    else:
        with from_files([on_disk(path)], given) as source:
            yield source


@contextmanager
def from_files(files: Sequence[File], given: Given) -> Iterator[Source]:
    """Images, archives or a video. Nothing that they say can name any other file."""
    with ExitStack() as opened:
        unpacked, packed = [], False
        for file in files:
            if archives.is_archive(file):
                unpacked += archives.members(file, opened, given.reading.encoding)
                packed = True
            else:
                unpacked.append(file)
        name = re.sub(r"(\.tar)?\.\w+$", "", files[0].name) if len(files) == 1 else "upload"
        yield _read(unpacked, name, given, opened, packed=packed)


def _read(
    found: Sequence[File], name: str, given: Given, opened: ExitStack, *, packed: bool
) -> Source:
    # A path that leads out of an archive is kept, to be rejected by name.
    files = [file for file in found if not is_clutter(re.sub(r"(^|/)(\.\.?/)+", "/", file.name))]
    source = _choose(files, name, given, opened, packed=packed)
    if len(files) < len(found):
        source.left_out["hidden or system files"] += len(found) - len(files)
    return source


def _choose(
    files: list[File], name: str, given: Given, opened: ExitStack, *, packed: bool
) -> Source:
    reading = given.reading
    usual = ["layout", *(["encoding"] if packed else [])]  # The names in an archive have one.
    if given.manifest:
        _check_manifest(given)
        return manifests.describing(files, given.manifest, given.required, reading)
    if given.annotations:
        recording = _recording(files, given.annotations, name, given, opened)
        return cut([recording], reading.per_track, name_cameras=not given.has_camera)
    if named := _FOLDERS.get(reading.layout):
        reading.refuse_all_but("folders of crops", *usual)
        return folders.by_folder(files, named, packed=packed)
    if reading.layout == "market" or (reading.layout == "auto" and folders.is_market(files)):
        reading.refuse_all_but("a data set", "split", *usual)
        return replace(folders.market(files, reading.split), site=name)
    if reading.layout == "auto" and (source := _described(files, name, given, opened, packed)):
        return source
    reading.refuse_all_but("plain images", *usual)
    return Source.of([Entry(file.name, partial(_read_plain, file)) for file in files])


def _described(
    files: list[File], name: str, given: Given, opened: ExitStack, packed: bool
) -> Source | None:
    """By a file among them."""
    if folders.is_msmt17(files):
        given.reading.refuse_all_but("a data set", "split", *(["encoding"] if packed else []))
        return replace(folders.msmt17(files, given.reading.split), site=name)
    if boxes := [(found["root"], file) for file in files if (found := _BOXES.fullmatch(file.name))]:
        recordings = [
            _recording(
                _under(root, files),
                file,
                root.rstrip("/").rpartition("/")[2] or name,
                given,
                opened,
            )
            for root, file in boxes
        ]
        return cut(recordings, given.reading.per_track, name_cameras=not given.has_camera)
    for file in files:
        found = _MANIFEST.fullmatch(file.name)
        if found and (packed or not found["root"]):
            others = _under(found["root"], [other for other in files if other is not file])
            if len(others) == len(files) - 1:
                _check_manifest(given)
                return manifests.describing(others, file, given.required, given.reading)
    return None


def _check_manifest(given: Given) -> None:
    given.reading.refuse_all_but("a manifest", "date_order", "encoding")
    if given.annotations:
        raise InvalidInputError("A manifest lists crops, and annotations cut them. Give only one.")


def _recording(
    files: list[File], boxes: File, name: str, given: Given, opened: ExitStack
) -> Recording:
    reading = given.reading
    reading.refuse_all_but("boxes", "per_track", "fps", "first_frame", "identity_field", "encoding")
    data = boxes.read(MAX_BYTES)  # An uploaded zip is closed once it has been unpacked.
    found = annotations.read(boxes, reading, [*given.beside, *files])
    fps = reading.fps or found.fps
    pictures = frames.find(files, found, given.decode, opened, fps)
    digest = hashlib.sha256(pictures.digest + data).hexdigest()
    return Recording(name, found, pictures, fps, digest)


def _under(root: str, files: Sequence[File]) -> list[File]:
    return [replace(f, name=f.name.removeprefix(root)) for f in files if f.name.startswith(root)]


def _read_plain(file: File, limit: int) -> bytes:
    """Read a crop, and say why not if it is plainly something else."""
    data, kind = file.read(limit), suffix(file.name)
    if frames.begins_a_picture(data):
        return data
    if kind in archives.SUFFIXES:
        return _NESTED(limit)
    return _UNCUT(limit) if kind in video.SUFFIXES or video.begins_a_video(data) else data
