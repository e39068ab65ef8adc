"""A run folder on disk: written whole and then renamed, and checked against `run.json` when it is read."""

import json
import os
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.outputs import check_writable

FORMAT, FORMAT_VERSION = "cassubts-run", 1
RECORD = "run.json"

Record = dict[str, Any]


def check_run_out(folder: Path) -> set[str]:
    """Refuse a place that cannot take a run, or that holds anything but one. Return the names of that run's files."""
    if Path.cwd().is_relative_to(os.path.realpath(folder)):
        raise InputError(f"{folder} holds the working directory, so it cannot be replaced: give another --out.")
    if os.path.ismount(os.path.realpath(folder)):
        raise InputError(f"{folder} is a mount point, so it cannot be replaced: give a folder inside it as --out.")
    check_writable(_set_aside(folder), f"--out {folder}")
    if not folder.is_file():
        check_writable(folder, f"--out {folder}")
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return set()
    try:
        return _own_files(folder)
    except InputError:
        raise InputError(f"{folder} exists and is not a sound run, so it is left alone: give another --out.") from None


def write_run(folder: Path, content: Record, files: dict[str, bytes]) -> None:
    """Put a run at `folder`. Files that the user has added to an earlier run there stay."""
    checksums = {name: sha256(file).hexdigest() for name, file in files.items()}
    record = json.loads(json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **content, "files": checksums}))
    files = {**files, RECORD: json.dumps({**record, "checksum": _checksum(record)}, indent=1).encode()}
    _settle(folder.resolve())
    ours, folder = check_run_out(folder), folder.resolve()
    added = [path for path in folder.glob("*") if path.name not in ours]
    if clash := next((path for path in added if path.name in files), None):
        raise InputError(f"{clash} is not part of the run there and would be replaced: move it, or give another --out.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".run-", dir=folder.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        for name, file in files.items():
            (draft / name).write_bytes(file)
        try:
            if ours:
                folder.rename(_set_aside(folder))
            draft.replace(folder)
        finally:
            _settle(folder)


def _set_aside(folder: Path) -> Path:
    """Where a run waits while its successor moves in. If the writer is killed then, it is still the run."""
    folder = Path(os.path.realpath(folder))
    return folder.parent / f".{folder.name}.replaced"


def _current(folder: Path) -> Path:
    old = _set_aside(folder)
    return old if not (folder / RECORD).exists() and (old / RECORD).is_file() else folder


def _settle(folder: Path) -> None:
    """End a replacement, however far it got: put the old run back, or delete it and hand on the user's files."""
    old = _set_aside(folder)
    if _current(folder) == old:
        old.replace(folder)
    elif old.is_dir():
        ours = _own_files(old) if (old / RECORD).exists() else set()
        folder.mkdir(exist_ok=True)
        for path in sorted(old.iterdir(), key=lambda path: path.name == RECORD):  # last, as it names the others
            place = folder / path.name
            while os.path.lexists(place):
                place = place.with_name(f"earlier-{place.name}")
            path.unlink() if path.name in ours else path.rename(place)
        old.rmdir()


def _own_files(folder: Path) -> set[str]:
    return {RECORD, *_parse_record(folder)["files"]}


def read_record(folder: Path) -> Record:
    return _parse_record(_current(folder))


def _parse_record(folder: Path) -> Record:
    path = folder / RECORD
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder, as it has no {RECORD}: name one that cascade-train wrote.")
    try:
        record = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise _damaged(path) from None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise InputError(f"{path} was not written by cascade-train: name a run folder, or make one with it.")
    if record.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {record.get('format_version')}, and this release reads {FORMAT_VERSION}: "
            "upgrade cassubts, or run cascade-train again."
        )
    if record.pop("checksum", None) != _checksum(record):
        raise _damaged(path)
    return record


def read_run(folder: Path) -> tuple[Record, dict[str, bytes]]:
    """Return the record and every file that it names, checked."""
    folder = _current(folder)
    record, files = _parse_record(folder), {}
    for name, checksum in record["files"].items():
        path = folder / name
        if path.name != name or not path.is_file():
            raise _damaged(path)
        files[name] = path.read_bytes()
        if sha256(files[name]).hexdigest() != checksum:
            raise _damaged(path)
    return record, files


def _checksum(record: Record) -> str:
    return sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing, altered or damaged: restore it from a copy, or run cascade-train again.")
