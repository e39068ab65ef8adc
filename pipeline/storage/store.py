"""Files named by their checksum: writing one twice is harmless, and reading one checks it."""

import json
import re
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import xxhash

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.outputs import replace_file

MARKER = ".cassubts"  # says that a folder is ours, and is the writer's lock
PIECE = 64 << 20
NAME = re.compile(r"(?:shards|cache)/[a-z_]+-([0-9a-f]{16})\.[a-z]+")


def digest(value: Any) -> str:
    """Return a stable key for a JSON value."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def names_in(text: str) -> set[str]:
    """Return the stored files that a record names, even if the rest of it is damaged."""
    return {match[0] for match in NAME.finditer(text)}


def file_digest(path: Path, start: int = 0, size: int = sys.maxsize) -> str:
    hasher, buffer = xxhash.xxh3_64(), memoryview(bytearray(1 << 20))
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        while read := file.readinto(buffer[:size]):
            hasher.update(buffer[:read])
            size -= read
    return hasher.hexdigest()


def large_digest(path: Path) -> str:
    """Return a checksum of a file that may be large, from those of its pieces, which are read side by side."""
    with ThreadPoolExecutor() as pool:
        return digest([*pool.map(partial(file_digest, path, size=PIECE), range(0, path.stat().st_size, PIECE))])


class Store:
    """The files of one shard folder. It pickles as a path, so that workers on shared storage can write to it."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def scratch(self) -> Path:
        return self.root / "cache" / "scratch"

    def put(self, name: str, content: bytes | memoryview) -> str:
        """Store `content` under a name such as "shards/users.parquet". Return that name, with the checksum in it."""
        stem, ending = name.split(".")
        name = f"{stem}-{xxhash.xxh3_64_hexdigest(content)}.{ending}"
        if not NAME.fullmatch(name):
            raise ValueError(f"{name} would never be tidied away: it must match {NAME.pattern}")
        if not self.intact(name):
            self.replace(name, content)
        return name

    def replace(self, name: str, content: bytes | memoryview, after: Sequence[str] = ()) -> None:
        """Write a file whole or not at all. If `after` names files, they and then it are forced to the disk."""
        replace_file(self.root / name, content, self.scratch, [self.root / each for each in after])

    def source(self, name: str) -> Path | bytes:
        """Return a stored file as polars reads one: its path, or its content if the store is in memory."""
        return self.root / name

    def intact(self, name: str) -> bool:
        match, path = NAME.fullmatch(name), self.root / name
        return match is not None and path.is_file() and file_digest(path) == match[1]

    def whole(self, record: Any) -> bool:
        """Tell whether every stored file that a JSON value names is intact."""
        return all(map(self.intact, names_in(json.dumps(record))))

    def checked(self, name: str) -> Path:
        if not self.intact(name):
            raise InputError(f"{self.root / name} is missing or damaged: run cascade-prep again to rebuild it.")
        return self.root / name


class MemoryStore(Store):
    """A store that keeps its files in memory, and makes its folder only if `scratch` is asked for."""

    def __init__(self) -> None:
        self.files: dict[str, Any] = {}

    @cached_property
    def scratch(self) -> Path:
        self._folder = TemporaryDirectory(prefix="cassubts-")  # removed with this store
        return Path(self._folder.name)

    def put(self, name: str, content: bytes | memoryview) -> str:
        return self.hold(bytes(content))

    def hold(self, content: Any) -> str:
        self.files[name := uuid4().hex] = content
        return name

    def source(self, name: str) -> Any:
        return self.files[name]

    checked = source
