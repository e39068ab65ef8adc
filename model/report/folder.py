"""The `--out` folder of a report. A command replaces only the files that it wrote there, and only if unchanged."""

import json
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.outputs import check_writable, replace_files

LEDGER = ".cassubts-report.json"


def check_out(folder: Path, command: str, names: Iterable[str] = ("results.csv", "report.html")) -> list[str]:
    """Refuse a folder in which `command` may not write these files. Return the ledger's entries for those there."""
    check_writable(folder, f"--out {folder}")
    ledger, entries = _ledger(folder), []
    for path in (folder / name for name in names if (folder / name).exists()):
        entries.append(_entry(command, path.name, path.read_bytes()) if path.is_file() else "")
        if entries[-1] not in ledger:
            raise InputError(f"{path} is not as {command} left it, so it stays: move it, or give another --out.")
    return entries


def write_out(folder: Path, command: str, files: Mapping[str, bytes]) -> None:
    """Write the files once all are whole. Whatever else the folder holds stays."""
    present = check_out(folder, command, files)
    others = [entry for entry in _ledger(folder) if entry.rpartition(" ")[2] not in files]
    entries = [*others, *present, *(_entry(command, name, content) for name, content in files.items())]
    # The ledger goes first and lists both versions, so an interruption leaves nothing that looks foreign.
    replace_files(folder, {LEDGER: json.dumps(sorted(set(entries)), indent=1).encode(), **files})


def _entry(command: str, name: str, content: bytes) -> str:
    return f"{command} {sha256(content).hexdigest()} {name}"


def _ledger(folder: Path) -> list[str]:
    try:
        return [str(entry) for entry in json.loads((folder / LEDGER).read_bytes())]
    except FileNotFoundError, ValueError, TypeError:
        return []
