"""`manifest.json`, which names the current version of a shard folder, and the leases that keep a version alive."""

import json
from pathlib import Path
from typing import IO, Any

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.locks import lock
from cassubts.pipeline.storage.store import digest

FORMAT, FORMAT_VERSION = "cassubts-shards", 1
MANIFEST = "manifest.json"

Manifest = dict[str, Any]


def seal(content: Manifest) -> Manifest:
    """Add the format and the checksum."""
    manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, **json.loads(json.dumps(content))}
    return {**manifest, "checksum": digest(manifest)}


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a shard folder, as it has no {MANIFEST}: make one with cascade-prep.")
    try:
        manifest = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise InputError(f"{path} is damaged: run cascade-prep again to rebuild it.") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise InputError(f"{path} was not written by cascade-prep: name a shard folder, or make one with it.")
    if manifest.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {manifest.get('format_version')}, and this release reads {FORMAT_VERSION}: "
            "upgrade cassubts, or run cascade-prep again."
        )
    if manifest.get("checksum") != digest({key: value for key, value in manifest.items() if key != "checksum"}):
        raise InputError(f"{path} was altered or damaged: run cascade-prep again to rebuild it.")
    return manifest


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
