"""The members of zip and tar archives. None is ever written out under its own name."""

import bz2
import gzip
import io
import lzma
import re
import stat
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

from spred_reid.common import names
from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.files import suffix
from spred_reid.formats.records import File, refusal

MAX_ENTRIES = 500_000
MAX_UNPACKED = 64 * 2**30
MAX_RATIO = 100
"""Of unpacked to packed size, once the first is past `_ALWAYS_ALLOWED`."""
_ALWAYS_ALLOWED = 64 * 2**20
_LARGEST_INDEX = 64 * 2**20
SUFFIXES = {"zip", "tar", "gz", "tgz", "bz2", "tbz2", "xz", "txz"}
_PACKINGS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}
_ESCAPES = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")
_UTF8_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1


def is_archive(file: File) -> bool:
    return suffix(file.name) in SUFFIXES or file.read(4) == b"PK\x03\x04"


def members(archive: File, opened: ExitStack, encoding: str | None = None) -> list[File]:
    """They can be read until `opened` is closed."""
    if archive.open is None:
        raise InvalidInputError(f"{archive.name} is inside another archive. Send it by itself.")
    is_zip, stream = archive.read(2) == b"PK", archive.open()
    opened.callback(stream.close)
    found = []
    with _blamed(archive.name):
        listed = _zipped(stream, encoding) if is_zip else _tarred(stream, opened, encoding)
        for name, read in listed:
            name = name.replace("\\", "/")
            if _ESCAPES.search(name):
                read = refusal("Its path leads out of the archive. Pack it with a relative path.")
            found.append(File(name if _ESCAPES.search(name) else names.spelled(name), read))
    return found


def check_zip(name: str, data: bytes) -> None:
    """Refuse one that would unpack to too much, before a library unpacks it."""
    with _blamed(name):
        list(_zipped(io.BytesIO(data), None))


def _zipped(
    stream: IO[bytes], encoding: str | None
) -> Iterator[tuple[str, Callable[[int], bytes]]]:
    packed, archive = stream.seek(0, io.SEEK_END), zipfile.ZipFile(_Bounded(stream))
    entries = archive.infolist()
    _check_size(len(entries), sum(entry.file_size for entry in entries), packed)

    def read(entry: zipfile.ZipInfo, limit: int) -> bytes:
        with _blamed(entry.filename), archive.open(entry) as member:
            return member.read(limit)

    for entry in entries:
        if entry.flag_bits & _ENCRYPTED_FLAG:
            raise ValueError("it is encrypted")
        # zipfile would unpack a whole block of the other methods in memory, however large.
        if entry.compress_type not in {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise ValueError("it is compressed with something other than Deflate")
        name = entry.filename
        if not entry.flag_bits & _UTF8_FLAG:  # macOS writes UTF-8 without saying so
            raw = name.encode("cp437", "replace")
            is_utf8 = raw.decode(errors="ignore").encode() == raw
            name = raw.decode("utf-8" if is_utf8 else encoding or "cp437", "replace")
        if not name.endswith(("/", "\\")):
            is_link = stat.S_ISLNK(entry.external_attr >> 16)
            yield name, _NOT_A_FILE if is_link else partial(read, entry)


def _tarred(
    stream: IO[bytes], opened: ExitStack, encoding: str | None
) -> Iterator[tuple[str, Callable[[int], bytes]]]:
    stream.seek(0)
    if unpacker := _PACKINGS.get(stream.read(2)):
        # Unpacked first, since each step back in a packed stream would start it over.
        packed, stream = stream, opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        packed.seek(0)
        unpacking = unpacker(packed)
        while stream.write(unpacking.read(2**20)):
            _check_size(0, stream.tell(), packed.tell())
    end = stream.seek(0, io.SEEK_END)
    stream.seek(0)

    def read(start: int, size: int, limit: int) -> bytes:
        stream.seek(start)
        return stream.read(min(size, limit))

    archive = tarfile.TarFile(fileobj=_Bounded(stream), encoding=encoding or "utf-8")
    for count, entry in enumerate(archive, start=1):
        _check_size(count, archive.offset, end)
        if not entry.isdir():
            plain = entry.isreg() and not entry.issparse()
            yield entry.name, partial(read, entry.offset_data, entry.size) if plain else _NOT_A_FILE
    # tarfile takes a cut-off or damaged header for the end.
    if read(archive.offset, tarfile.BLOCKSIZE, tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise ValueError("it is cut off")


def _check_size(entries: int, unpacked: int, packed: int) -> None:
    if entries > MAX_ENTRIES:
        raise ValueError(f"it has over {MAX_ENTRIES:,} entries")
    if unpacked > MAX_UNPACKED:
        raise ValueError(f"it unpacks to over {MAX_UNPACKED // 2**30} GiB")
    if unpacked > max(_ALWAYS_ALLOWED, MAX_RATIO * packed):
        raise ValueError(f"it unpacks to over {MAX_RATIO} times its size, which pictures do not")


class _Bounded(io.RawIOBase):
    """Both libraries read an index or a header whole, at whatever size the archive claims."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def read(self, size: int = -1) -> bytes:
        if size > _LARGEST_INDEX:
            raise ValueError(f"its index is over {_LARGEST_INDEX // 2**20} MiB")
        return self._stream.read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def seekable(self) -> bool:
        return True


@contextmanager
def _blamed(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the libraries raise many unrelated types on damaged input
        raise InvalidInputError(
            f"Cannot unpack {name}: {error}. Send a whole, plain zip or tar, in parts if need be."
        ) from error


_NOT_A_FILE = refusal("It is a link or a device, and not a file. Pack the file itself.")
