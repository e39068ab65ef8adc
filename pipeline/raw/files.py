"""Finds the raw files and cuts them into blocks of whole records."""

import re
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import IO, Any
from uuid import uuid4

from xopen import xopen

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.store import MARKER

BLOCK = 12 << 20
LONGEST_RECORD = 256 << 20
MOST_DECOMPRESSED, MOST_RATIO = 256 << 20, 200  # a file may grow to 256 MiB, or to 200 times its size if that is more
LINE_END = re.compile(rb"\n")

Boundary = re.Pattern[bytes]
GoOn = Callable[[bytes], Boundary | None]

_COMPRESSED = (".zip", ".gz", ".bz2", ".xz", ".zst", ".tar", ".tgz")
_TAR = re.compile(r"\.(tgz|tar(\.\w+)?)$", re.IGNORECASE)
_NOT_DATA = re.compile(
    r"\..*|__macosx|thumbs\.db|desktop\.ini|_success|_(common_)?metadata|(readme|licen[sc]e)(\..*)?"
    r"|.*(\.(part|tmp|crdownload)|~|zone\.identifier)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Span:
    """A block: bytes `start` to `stop` of a plain file, which is a scratch copy if the input was compressed."""

    path: Path
    start: int
    stop: int
    progress: int
    """The bytes of input, as stored, that it stands for."""
    scratch: bool = False

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.start)
            return file.read(self.stop - self.start)


@dataclass(frozen=True)
class RawFile:
    """A file, or one member of a zip."""

    path: Path
    size: int
    member: str | None = None
    digest: str = ""

    def __str__(self) -> str:
        return bytes(self.path / (self.member or "")).decode(errors="replace")

    @property
    def compressed(self) -> bool:
        return self.path.suffix.lower() in _COMPRESSED

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the decompressed bytes."""
        with self.path.open("rb") as stored, _decompressing(self):
            if self.member is not None:
                with zipfile.ZipFile(stored) as archive, archive.open(self.member) as stream:
                    yield stream
            elif self.compressed:
                with xopen(stored, "rb", threads=0) as stream:
                    yield from self._only_member(stream) if _TAR.search(self.path.name) else [stream]
            else:
                yield stored

    def head(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def _only_member(self, stream: IO[bytes]) -> Iterator[IO[bytes]]:
        """A tar has no index, so a second file in it shows only once the first has been read."""
        with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 20) as archive:
            members = (each for each in archive if each.isfile() and _is_data(PurePath(each.name)))
            if (first := next(members, None)) and (member := archive.extractfile(first)):
                yield member
                if member.tell() < first.size or not next(members, None):
                    return
        raise InputError(f"{self} does not hold exactly one data file: extract it yourself first.")

    def spans(
        self, scratch: Path, boundary: Boundary = LINE_END, size: int = 0, start: int = 0, go_on: GoOn | None = None
    ) -> Iterator[Span]:
        """Yield blocks of about `size` bytes from `start` on, each ending where a match of `boundary` ends.

        `go_on` sees each block, and may return a second boundary to read on to.
        """
        size, path, rest = size or BLOCK, self.path.absolute(), b""
        with self.open() as stream:
            if not self.compressed and not go_on:
                while start < self.size:
                    stream.seek(start + size)
                    stop = min(start + size + len(self._read_on(stream, b"", boundary, start)[0]), self.size)
                    yield Span(path, start, stop, stop - start)
                    start = stop
                return
            stream.read(start)
            while block := rest + stream.read(max(size - len(rest), 0)):
                tail, rest = self._read_on(stream, block[size:], boundary, start)
                block = block[:size] + tail
                if go_on and (further := go_on(block)):
                    tail, rest = self._read_on(stream, rest, further, start)
                    block += tail
                stop = start + len(block)
                if stop > max(MOST_DECOMPRESSED, MOST_RATIO * self.size):
                    raise InputError(f"{self} grows to over {MOST_RATIO} times its size: decompress it yourself first.")
                yield _copy(block, scratch) if self.compressed else Span(path, start, stop, len(block))
                start = stop

    def _read_on(self, stream: IO[bytes], read: bytes, boundary: Boundary, start: int) -> tuple[bytes, bytes]:
        """Add to `read` until it holds a boundary. Return the bytes up to that, and those past it."""
        while not (match := boundary.search(read)) and (more := stream.read(max(1 << 14, len(read)))):
            if len(read) >= LONGEST_RECORD:
                raise InputError(
                    f"{self}: a line or record after byte {start:,} is over {LONGEST_RECORD >> 20} MiB long. "
                    "Check that this is the right file, and that it has line ends."
                )
            read += more
        return (read[: match.end()], read[match.end() :]) if match else (read, b"")


def _copy(block: bytes, scratch: Path) -> Span:
    path = scratch / uuid4().hex
    return Span(path, 0, path.write_bytes(block), len(block) // 3, scratch=True)  # dumps compress to about a third


@dataclass(frozen=True)
class Frame(RawFile):
    """A polars table that stands where a file does. Its `path` is only a name, and its `digest` is already known."""

    table: Any = field(default=None, compare=False, repr=False)

    def open(self) -> Any:
        raise InputError(f"{self} cannot be read by this source, which takes files: name one, or use events.")


def is_frame(given: object) -> bool:
    """Tell a polars, pandas or Arrow table from a path or a list, without importing those libraries."""
    return hasattr(given, "__arrow_c_stream__") or hasattr(given, "collect_schema")


def find(inputs: Iterable[Any], expects: str, but: Iterable[Any] = ()) -> list[RawFile]:
    """List the data in these files, folders (in name order) and frames. Of a folder's content, `but` is left out."""
    found: dict[Path | int, list[RawFile]] = {}
    others = {Path(each).resolve() for each in but if not is_frame(each)}
    for number, given in enumerate(inputs, 1):
        if is_frame(given):
            from cassubts.pipeline.raw.columnar import as_frame

            found[number] = [as_frame(given, f"data frame {number}")]
            continue
        path = Path(given)
        inside = list(_walk(path, others - {path.resolve()})) if path.exists() else []
        if not inside:
            state = "has no data" if path.exists() else "does not exist"
            raise InputError(f"{path} {state}: put there, or name with --raw, {expects}.")
        found |= {file.resolve(): _members(file) for file in inside}
    return [file for files in found.values() for file in files]


def _walk(path: Path, passed: set[Path]) -> Iterator[Path]:
    """Follow links, but pass no file by in silence: shards made without it would replace whole ones."""
    if not path.exists():
        raise InputError(f"{path} is a link to something that is not there: restore that, or remove the link.")
    if path.resolve() in passed or (path / MARKER).exists():
        return
    passed.add(path.resolve())
    if path.is_file():
        yield path
    elif not path.is_dir():
        raise InputError(f"{path} is not a regular file: save its content to one.")
    else:
        for child in sorted(path.iterdir()):
            if _is_data(PurePath(child.name)):
                yield from _walk(child, passed)


def _is_data(name: PurePath) -> bool:
    return not any(_NOT_DATA.fullmatch(part) for part in name.parts)


def _members(path: Path) -> list[RawFile]:
    whole = RawFile(path, path.stat().st_size)
    if path.suffix.lower() != ".zip":
        return [whole]
    with _decompressing(whole), zipfile.ZipFile(path) as archive:
        members = [info for info in archive.infolist() if not info.is_dir() and _is_data(PurePath(info.filename))]
    if not members:
        raise InputError(f"{path} holds no data file: check the download.")
    if any(info.flag_bits & 1 for info in members):
        raise InputError(f"{path} needs a password: extract it yourself first.")
    return [RawFile(path, info.compress_size, info.filename) for info in sorted(members, key=lambda i: i.filename)]


@contextmanager
def _decompressing(file: RawFile) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each codec, and each library that xopen may pick for it, has errors of its own
        if not file.compressed or isinstance(error, InputError | MemoryError) or getattr(error, "errno", None):
            raise
        raise InputError(
            f"{file} cannot be decompressed ({error}): fetch it again, or decompress it yourself."
        ) from None
