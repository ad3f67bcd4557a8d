"""Recursive traversal of the files in directories, archives and compressed streams."""

import io
import os
import re
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import IO, Any, NamedTuple
lazy import tarfile
lazy import zipfile

from spamlr.errors import OUT_OF_MEMORY_REASON, MailError
from spamlr.mail import limits
from spamlr.sources.types import Skipped
lazy from spamlr.sources import pst

type _OptionalPstFolder = pst.PstFolder | None  # an alias keeps the import lazy

MAX_HEAD_BYTES = 1 << 16
_PST_MAGIC = b"!BDN"
_COMPRESSION_MODULES = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ": "lzma",
    b"\x28\xb5\x2f\xfd": "compression.zstd",
}
_ARCHIVE_MAGIC = re.compile(
    rb"\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|PK\x03\x04|!BDN|(?s:.{257})ustar(?:\0|  \0)"
)


class SourceFile(NamedTuple):
    """An open file or archive member. It is readable until its iterator advances."""

    source: str
    relative_parts: tuple[str, ...]
    """The components of its path relative to the traversal root; empty for the root itself."""
    head: bytes
    """Its first MAX_HEAD_BYTES bytes."""
    stream: IO[bytes]
    """Its content after `head`."""
    pst_folder: _OptionalPstFolder = None
    """If it is a folder of an Outlook data file, which has messages and no content, the folder."""

    @property
    def name(self) -> str:
        """The base name, without a compression suffix."""
        name = self.source.rpartition(os.sep)[2]
        is_compressed = name.lower().endswith((".gz", ".bz2", ".xz", ".zst"))
        return name.rpartition(".")[0] if is_compressed else name

    @property
    def suffix(self) -> str:
        """The lowercase part of `name` after its last dot, or all of it if it has no dot."""
        return self.name.rpartition(".")[2].lower()

    def read_bytes(self, max_bytes: int = limits.MAX_MESSAGE_BYTES) -> bytes:
        """Return the whole content. Raise MailError if it exceeds `max_bytes`."""
        if len(self.head) < MAX_HEAD_BYTES:
            return self.head
        return b"".join(self.iter_chunks(max_bytes))

    def iter_chunks(self, max_bytes: int) -> Iterator[bytes]:
        """Yield the whole content. Raise MailError once it exceeds `max_bytes`."""
        chunk, byte_count = self.head, 0
        while chunk:
            if (byte_count := byte_count + len(chunk)) > max_bytes:
                raise limits.make_limit_error(f"larger than {max_bytes // limits.MB} MB")
            yield chunk
            chunk = self.stream.read(limits.MB)


def walk_files(
    path: str, is_excluded: Callable[[str], bool] | None = None
) -> Iterator[SourceFile | Skipped]:
    """Yield the files at or below `path`, sorted by name, except the paths that `is_excluded`."""
    try:
        if os.path.isdir(path):
            yield from _walk_directory(path, (), is_excluded)
        else:
            with open(path, "rb") as stream:
                yield from unpack_stream(path, (), stream)
    except OSError as error:
        yield describe_read_error(path, error)


def describe_read_error(source: str, error: Exception) -> Skipped:
    """Return the `Skipped` for a `source` that raised `error` when opened or read."""
    if isinstance(error, MailError):
        return Skipped(source, str(error))
    if isinstance(error, MemoryError):
        return Skipped(source, OUT_OF_MEMORY_REASON)
    if isinstance(error, OSError) and error.strerror:
        return Skipped(source, f"{error.strerror.lower()}; check the path and its permissions")
    return Skipped(source, f"corrupt or truncated ({error}); export or download it again")


def _walk_directory(
    path: str,
    relative_parts: tuple[str, ...],
    is_excluded: Callable[[str], bool] | None,
    ancestors: tuple[str, ...] = (),
) -> Iterator[SourceFile | Skipped]:
    if (real_path := os.path.realpath(path)) in ancestors:  # a symlink cycle
        return
    with os.scandir(path) as listing:
        entries = sorted(
            listing, key=lambda entry: (entry.name.isdigit() and len(entry.name), entry.name)
        )
    for entry in entries:
        if is_excluded and is_excluded(entry.path):
            continue
        entry_parts = (*relative_parts, entry.name)
        try:
            if entry.is_file():
                with open(entry.path, "rb", buffering=0) as stream:
                    yield from unpack_stream(entry.path, entry_parts, stream)
            elif entry.is_dir() and entry.name != ".git":
                yield from _walk_directory(
                    entry.path, entry_parts, is_excluded, (*ancestors, real_path)
                )
        except OSError as error:
            yield describe_read_error(entry.path, error)


def unpack_stream(
    source: str,
    relative_parts: tuple[str, ...],
    stream: IO[bytes],
    depth: int = 0,
    counter: _ExpansionCounter | None = None,
) -> Iterator[SourceFile | Skipped]:
    """Yield `stream` as one file or, if it is compressed or an archive, yield its members."""
    head = stream.read(MAX_HEAD_BYTES)
    if not _ARCHIVE_MAGIC.match(head):
        yield SourceFile(source, relative_parts, head, stream)
        return
    try:
        if head.startswith(_PST_MAGIC):
            for folder in pst.iter_folders(
                _require_seekable(stream, depth, "an Outlook data file")
            ):
                folder_source = os.path.join(source, *folder.names)
                parts = relative_parts + folder.names
                yield SourceFile(folder_source, parts, b"", stream, folder)
            return
        if depth > limits.MAX_ARCHIVE_DEPTH:
            raise limits.make_limit_error(
                f"archives nested more than {limits.MAX_ARCHIVE_DEPTH} levels deep"
            )
        counter = counter or _ExpansionCounter()
        reader = _CountingReader(head, stream, counter, is_input=depth == 0)
        for member_name, member in _open_members(head, reader, stream, depth):
            member_parts = tuple(part for part in member_name.split("/") if part not in ("", "."))
            yield from unpack_stream(
                os.path.join(source, *member_parts),
                relative_parts + member_parts,
                _CountingReader(b"", member, counter, is_input=False),
                depth + 1,
                counter,
            )
            counter.check_ratio()
    except Exception as error:  # the modules' exceptions have no common base class
        yield describe_read_error(source, error)


def _open_members(
    head: bytes, reader: _CountingReader, stream: IO[bytes], depth: int
) -> Iterator[tuple[str, Any]]:
    """Yield each member's name and stream. A compressed stream has one unnamed member."""
    if magic := next(filter(head.startswith, _COMPRESSION_MODULES), None):
        with import_module(_COMPRESSION_MODULES[magic]).open(reader) as decompressed:
            yield "", decompressed
    elif head.startswith(b"PK\x03\x04"):
        stream = _require_seekable(stream, depth, "a zip file")
        reader.counter.input_bytes = stream.seek(0, os.SEEK_END)
        with zipfile.ZipFile(stream) as archive:
            for entry in archive.infolist():
                if not entry.is_dir():
                    yield entry.filename, archive.open(entry)
    else:
        with tarfile.open(fileobj=reader, mode="r|") as tar:
            for member in tar:
                if member.isfile():
                    yield member.name, tar.extractfile(member)


def _require_seekable(stream: IO[bytes], depth: int, format_name: str) -> IO[bytes]:
    """Return `stream`, or raise MailError if it is an archive's member or a pipe."""
    if depth or not stream.seekable():
        raise MailError(f"cannot read {format_name} inside an archive or a pipe; extract it first")
    return stream


class _ExpansionCounter:
    """The byte counts of one outermost archive, for detecting a decompression bomb."""

    input_bytes = output_bytes = 0

    def check_ratio(self) -> None:
        """Raise MailError if `output_bytes` is too large for `input_bytes`."""
        max_bytes = 4 * limits.MAX_MESSAGE_BYTES + limits.MAX_EXPANSION_RATIO * self.input_bytes
        if self.output_bytes > max_bytes:
            raise limits.make_limit_error(
                f"the archive expands to over {limits.MAX_EXPANSION_RATIO} times its size"
            )


class _CountingReader(io.BytesIO):
    """Reads `head`, then `stream`, and adds the bytes read to `counter`'s input or output."""

    def __init__(
        self, head: bytes, stream: IO[bytes], counter: _ExpansionCounter, is_input: bool
    ) -> None:
        super().__init__(head)
        self._stream, self.counter, self._is_input = stream, counter, is_input

    def read(self, size: int | None = -1, /) -> bytes:
        size = MAX_HEAD_BYTES if size is None or size < 0 else size
        data = super().read(size)
        data += self._stream.read(size - len(data))
        if self._is_input:
            self.counter.input_bytes += len(data)
        else:
            self.counter.output_bytes += len(data)
        self.counter.check_ratio()
        return data
