"""The sealed JSON record that describes a folder, and the leases that keep a version of a shard folder alive."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.locks import lock
from cassubts.pipeline.storage.store import digest

FORMAT_VERSION = 1
MANIFEST = "manifest.json"

Manifest = dict[str, Any]


@dataclass(frozen=True)
class SealedRecord:
    """A kind of JSON file that carries its format and its own checksum."""

    name: str
    format: str
    folder: str
    command: str
    checksum: Callable[[Manifest], str]

    def seal(self, content: Manifest) -> Manifest:
        record = {"format": self.format, "format_version": FORMAT_VERSION, **json.loads(json.dumps(content))}
        record.pop("checksum", None)
        return {**record, "checksum": self.checksum(record)}

    def read(self, folder: Path) -> Manifest:
        path = folder / self.name
        if not path.is_file():
            raise InputError(
                f"{folder} is not a {self.folder}, as it has no {self.name}: make one with {self.command}."
            )
        try:
            record = json.loads(path.read_bytes())
        except ValueError, RecursionError:
            raise self.damaged(path) from None
        if not isinstance(record, dict) or record.get("format") != self.format:
            raise InputError(f"{path} was not written by {self.command}: name a {self.folder}, or make one with it.")
        if record.get("format_version") != FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {record.get('format_version')}, and this release reads {FORMAT_VERSION}: "
                f"upgrade cassubts, or run {self.command} again."
            )
        if record.get("checksum") != self.seal(record)["checksum"]:
            raise self.damaged(path)
        return record

    def damaged(self, path: Path) -> InputError:
        return InputError(f"{path} is missing, altered or damaged: run {self.command} again to rebuild it.")


_SHARDS = SealedRecord(MANIFEST, "cassubts-shards", "shard folder", "cascade-prep", digest)
seal, read_manifest = _SHARDS.seal, _SHARDS.read


def lease_name(manifest: Manifest) -> str:
    """Each version has a file that lists its shards. While a reader holds a lock on it, they stay."""
    return f"leases/{manifest['checksum']}.json"


def lease(folder: Path) -> tuple[Manifest, IO[bytes] | None]:
    """Return the current manifest, and an open file that keeps its shards on disk until it is closed."""
    manifest = read_manifest(folder)
    try:
        return manifest, lock(folder / lease_name(manifest), "rb")
    except FileNotFoundError:  # replaced this instant, or copied here without its leases
        return (manifest, None) if read_manifest(folder) == manifest else lease(folder)
