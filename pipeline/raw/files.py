"""Finds the raw files and cuts them into blocks of whole records."""

import codecs
import csv
import io
import os
import re
import stat
import tarfile
import zipfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path, PurePath
from typing import IO, Any
from urllib.parse import unquote
from uuid import uuid4

from xopen import xopen

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.store import MARKER, digest

BLOCK = 12 << 20
LONGEST_RECORD = 256 << 20
MOST_DECOMPRESSED, MOST_RATIO = 256 << 20, 200  # a file may grow to 256 MiB, or to 200 times its size if that is more
LARGEST_COPY = 256 << 20
LARGEST_WORKBOOK = 1 << 30  # decompressed: about a million rows of 25 columns
LINE_END = re.compile(rb"\n")
NOT_UTF8 = "is not UTF-8 text, so name the file's encoding with --encoding, such as cp1252, gbk or utf-16"

Boundary = re.Pattern[bytes]
GoOn = Callable[[bytes], Boundary | None]

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".tgz")
_TAR = re.compile(r"\.(tgz|tar(\.\w+)?)$", re.IGNORECASE)
_NOT_DATA = re.compile(
    r"\..*|~\$.*|__macosx|thumbs\.db|desktop\.ini|(readme|licen[sc]e)(\..*)?|manifest(\.json)?|merged_ids"
    r"|_(success|temporary|(started|committed)_.*|(common_|spark_)?metadata)|.*_\$folder\$"
    r"|.*(\.(part|tmp|crdownload|jpe?g|png|gif|mp4)|~|zone\.identifier)",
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
    lines_before: int = 0
    """Counted only for a reader that needs it."""

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.start)
            return file.read(self.stop - self.start)


@dataclass(frozen=True)
class RawFile:
    """A file, or one member of an archive."""

    path: Path
    size: int
    member: str | None = None
    digest: str = ""
    encoding: str | None = None
    copy: Path | None = None
    """Where a member of a tar has been extracted to."""
    stamp: tuple[int, ...] = ()
    """What the file system said of `path` when it was found. It changes whenever the content does."""

    def __str__(self) -> str:
        return os.fsencode(self.path / self.member if self.member else self.path).decode(errors="replace")

    @property
    def suffix(self) -> str:
        return (PurePath(self.member) if self.member else self.path).suffix.lower()

    @property
    def plain(self) -> bool:
        """True if the bytes at `path` are read as they are."""
        return not (self.member or self.encoding or self.suffix in (*_COMPRESSED, ".xlsx"))

    @property
    def partitions(self) -> dict[str, str]:
        """The columns that Spark and Hive leave out of a file, and write as folders called `name=value`."""
        folders = (part.partition("=") for part in str(self).split("/")[:-1] if "=" in part)
        return {unquote(name): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for name, _, value in folders}

    @property
    def reading(self) -> list[Any]:
        """All that decides the content but the stored bytes. It belongs in the digest."""
        return [self.member, self.encoding, self.partitions]

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the content: decompressed, as UTF-8 if it has an `encoding`, and as CSV if it is a workbook."""
        with ExitStack() as opened, _decoding(self):
            stream: Any = opened.enter_context((self.copy or self.path).open("rb"))
            if self.member and self.path.suffix.lower() == ".zip":
                stream = opened.enter_context(zipfile.ZipFile(stream).open(self.member))
            elif self.member and not self.copy:
                members = opened.enter_context(closing(_tar_members(stream)))
                stream = next(content for member, content in members if member.name == self.member)
            if self.suffix in _COMPRESSED:
                stream = opened.enter_context(xopen(stream, "rb", threads=0))
            if self.suffix == ".xlsx":
                stream = _first_sheet(self, stream)
            elif self.encoding:
                stream = codecs.EncodedFile(stream, "utf-8", self.encoding, "surrogateescape")
            yield stream

    def head(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def spans(
        self, scratch: Path, boundary: Boundary = LINE_END, size: int = 0, start: int = 0, go_on: GoOn | None = None
    ) -> Iterator[Span]:
        """Yield blocks of about `size` bytes from `start` on, each ending where a match of `boundary` ends.

        `go_on` sees each block, and may return a second boundary to read on to.
        """
        size, path, rest = size or BLOCK, self.path.absolute(), b""
        with self.open() as stream:
            if self.plain and not go_on:
                if size // 4 < (left := self.size - start) < 8 * size:  # an even number of equal blocks, for the cores
                    size = -(-left // (2 * -(-left // (2 * size))))
                while start < self.size:
                    stream.seek(start + size)
                    stop = min(start + size + len(self._read_on(stream, b"", boundary, start)[0]), self.size)
                    yield Span(path, start, stop, stop - start)
                    start = stop
                return
            rest = stream.read(start)[start:]  # a decoder counts characters, so it may give more
            while block := rest + stream.read(max(size - len(rest), 0)):
                tail, rest = self._read_on(stream, block[size:], boundary, start)
                block = block[:size] + tail
                if go_on and (further := go_on(block)):
                    tail, rest = self._read_on(stream, rest, further, start)
                    block += tail
                stop = start + len(block)
                _check_growth(self, stop)
                yield Span(path, start, stop, len(block)) if self.plain else _copy(block, scratch)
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


def _check_growth(file: RawFile, size: int) -> None:
    if size > max(MOST_DECOMPRESSED, MOST_RATIO * file.size):
        raise InputError(f"{file} grows to over {MOST_RATIO} times its size: decompress it yourself first.")


def _first_sheet(file: RawFile, stored: IO[bytes]) -> IO[bytes]:
    from python_calamine import CalamineWorkbook

    workbook, text = io.BytesIO(stored.read()), io.StringIO()
    if not zipfile.is_zipfile(workbook):
        raise InputError(f"{file} is not an .xlsx workbook, or has a password: save it again, as .xlsx or CSV.")
    if sum(part.file_size for part in zipfile.ZipFile(workbook).infolist()) > LARGEST_WORKBOOK:
        raise InputError(f"{file} holds over {LARGEST_WORKBOOK >> 30} GiB once decompressed: save its sheet as CSV.")
    workbook.seek(0)
    sheet = CalamineWorkbook.from_filelike(workbook).get_sheet_by_index(0, load_merged_cells=False)
    csv.writer(text).writerows(sheet.to_python(skip_empty_area=False))
    return io.BytesIO(text.getvalue().encode())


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


def find(inputs: Iterable[Any], expects: str, but: Iterable[Any] = (), encoding: str | None = None) -> list[RawFile]:
    """List the data in these files, folders (in name order) and frames. Of a folder's content, `but` is left out."""
    try:
        b" ".decode(encoding or "utf-8", "ignore")
    except LookupError, ValueError:
        raise InputError(f"--encoding {encoding}: give an encoding's name, such as cp1252, gbk or utf-16.") from None
    found: dict[str | int, list[RawFile]] = {}
    others = {os.path.realpath(each) for each in but if not is_frame(each)}
    for number, given in enumerate(inputs, 1):
        if is_frame(given):
            from cassubts.pipeline.raw.columnar import as_frame

            found[number] = [as_frame(given, f"data frame {number}")]
            continue
        path, real = Path(given), os.path.realpath(given)
        inside = dict(_walk(path, real, others - {real}, encoding)) if path.exists() else {}
        if not inside:
            state = "has no data" if path.exists() else "does not exist"
            raise InputError(f"{path} {state}: put there, or name with --raw, {expects}.")
        found |= {real: _members(file) for real, file in inside.items()}
    return [file for files in found.values() for file in files]


def _walk(path: Path, real: str, passed: set[str], encoding: str | None) -> Iterator[tuple[str, RawFile]]:
    """Yield each file with its `real` path, which has no links in it.

    No file is passed by in silence: shards made without it would replace whole ones.
    """
    if real in passed:
        return
    passed.add(real)
    try:
        status = path.stat()
    except FileNotFoundError:
        raise InputError(
            f"{path} is a link to something that is not there: restore that, or remove the link."
        ) from None
    if stat.S_ISREG(status.st_mode):
        yield real, RawFile(path, status.st_size, encoding=encoding, stamp=stamp_from(status))
    elif not stat.S_ISDIR(status.st_mode):
        raise InputError(f"{path} is not a regular file: save its content to one.")
    elif not (path / MARKER).exists():
        for child in sorted(os.scandir(real), key=attrgetter("name")):
            if not _NOT_DATA.fullmatch(child.name):
                target = os.path.realpath(child) if child.is_symlink() else child.path
                yield from _walk(path / child.name, target, passed, encoding)


def stamp_from(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_data(name: PurePath) -> bool:
    return not any(_NOT_DATA.fullmatch(part) for part in name.parts)


def _members(file: RawFile) -> list[RawFile]:
    if file.suffix != ".zip":
        return [file]
    with _decoding(file), zipfile.ZipFile(file.path) as archive:
        members = [info for info in archive.infolist() if not info.is_dir() and _is_data(PurePath(info.filename))]
    if any(info.flag_bits & 1 for info in members):
        raise InputError(f"{file} needs a password: extract it yourself first.")
    return _in_order(file, [replace(file, size=info.compress_size, member=info.filename) for info in members])


def unpack(files: list[RawFile], scratch: Callable[[], Path]) -> list[RawFile]:
    """Put the members of each tar in its place. A tar has no index, so listing them reads it all.

    Small members are extracted on the way, since the tar is read up to a member each time that is opened.
    """
    found = [each for file in files for each in (_extract(file, scratch()) if _TAR.search(file.path.name) else [file])]
    for file in found:
        if file.member and (file.suffix == ".zip" or _TAR.search(file.member)):
            raise InputError(f"{file} is an archive inside another: extract the outer one, and name its folder.")
    return found


def _extract(tar: RawFile, scratch: Path) -> list[RawFile]:
    found, total = [], 0
    with _decoding(tar), tar.path.open("rb") as stored:
        for member, content in _tar_members(stored):
            _check_growth(tar, total := total + member.size)
            copy = scratch / uuid4().hex if member.size <= LARGEST_COPY else None
            if copy:
                copy.write_bytes(content.read())
            file = replace(tar, size=member.size, member=member.name, copy=copy)
            found.append(replace(file, digest=digest([tar.digest, member.name])))
    return _in_order(tar, found)


def _tar_members(stored: IO[bytes]) -> Generator[tuple[tarfile.TarInfo, IO[bytes]]]:
    with xopen(stored, "rb", threads=0) as stream, tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 20) as archive:
        for member in archive:
            if member.isfile() and _is_data(PurePath(member.name)) and (content := archive.extractfile(member)):
                yield member, content


def _in_order(archive: RawFile, members: list[RawFile]) -> list[RawFile]:
    if not members:
        raise InputError(f"{archive} holds no data file: check the download.")
    return sorted(members, key=str)


@contextmanager
def _decoding(file: RawFile) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(f"{file} is not {file.encoding or 'UTF-8'} text: check --encoding.") from None
    except Exception as error:  # each codec, and each library that xopen may pick for it, has errors of its own
        if isinstance(error, InputError | MemoryError) or getattr(error, "errno", None):
            raise
        raise InputError(f"{file} cannot be decompressed ({error}): fetch it again, or extract it yourself.") from None
