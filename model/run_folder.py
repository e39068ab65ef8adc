"""A run folder on disk: written whole and then renamed, and checked against `run.json` when it is read."""

import json
import os
import shutil
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.manifest import SealedRecord
from cassubts.pipeline.storage.outputs import check_writable, drafting

Record = dict[str, Any]

RECORD = "run.json"
PREVIOUS, REJECTED = "previous", "rejected"
"""Runs kept inside a run folder: the one that it replaced, and the last one that was not allowed to replace it."""

_EVERY_RUN = {"predictions.parquet", "state.json", "weights.safetensors"}
_RUN = SealedRecord(
    RECORD, "cassubts-run", "run folder", "cascade-train", lambda it: _sha(json.dumps(it, sort_keys=True).encode())
)


def check_run_out(folder: Path) -> set[str]:
    """Refuse a place that cannot take a run, or that holds anything but one. Return the names of that run's files."""
    if Path.cwd().is_relative_to(os.path.realpath(folder)):
        raise InputError(f"{folder} holds the working directory, so it cannot be replaced: give another --out.")
    if os.path.ismount(os.path.realpath(folder)):
        raise InputError(f"{folder} is a mount point, so it cannot be replaced: give a folder inside it as --out.")
    check_writable(_set_aside(folder), f"--out {folder}")
    if not folder.is_file():
        check_writable(folder, f"--out {folder}")
    ours = _own_files(folder)
    if not ours and (folder.is_file() or any(folder.glob("*"))):
        raise InputError(f"{folder} exists and is not a run, so it is left alone: give another --out.")
    return ours


def write_run(folder: Path, content: Record, files: dict[str, bytes]) -> None:
    """Put a run at `folder`. The last sound run there is kept in `previous`, and files that the user has added stay."""
    _settle(folder.resolve())
    ours, folder = check_run_out(folder), folder.resolve()
    added = [path for path in folder.glob("*") if path.name not in ours]
    if clash := next((path for path in added if path.name in (*files, PREVIOUS)), None):
        raise InputError(f"{clash} is not part of the run there and would be replaced: move it, or give another --out.")
    with drafting(folder.parent) as draft:
        _fill(draft, content, files)
        for earlier in (folder, folder / PREVIOUS):
            with suppress(InputError):
                _fill(draft / PREVIOUS, *read_run(earlier))
                break
        try:
            if ours:
                folder.rename(_set_aside(folder))
            draft.replace(folder)
        finally:
            _settle(folder)


def restore(kept: Path) -> None:
    """Put a run that is kept inside a run folder in that run's place. No job trains the one that leaves again."""
    if kept.name not in (PREVIOUS, REJECTED) or not kept.is_dir():
        raise InputError(f"--restore {kept}: give the {PREVIOUS} or {REJECTED} folder of a run that has one.")
    write_run(kept.parent, *read_run(kept))
    shutil.rmtree(kept.parent / REJECTED, ignore_errors=True)
    write_run(kept.parent / REJECTED, *read_run(kept.parent / PREVIOUS))


def read_record(folder: Path) -> Record:
    return _RUN.read(_current(folder))


def read_run(folder: Path) -> tuple[Record, dict[str, bytes]]:
    """Return the record and every file that it names, checked."""
    record, files = read_record(folder), {}
    for name, checksum in record["files"].items():
        with suppress(FileNotFoundError, IsADirectoryError):
            files[name] = (_current(folder) / name).read_bytes() if Path(name).name == name else b""
        if _sha(files.get(name, b"")) != checksum:
            if read_record(folder) != record:  # replaced this instant
                return read_run(folder)
            raise _RUN.damaged(folder / name)
    return record, files


def _fill(folder: Path, content: Record, files: dict[str, bytes]) -> None:
    record = _RUN.seal({**content, "files": {name: _sha(file) for name, file in files.items()}})
    folder.mkdir(exist_ok=True)
    for name, file in {**files, RECORD: json.dumps(record, indent=1).encode()}.items():
        (folder / name).write_bytes(file)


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
        ours = _own_files(old)
        folder.mkdir(exist_ok=True)
        for path in [path for path in old.iterdir() if path.name not in ours]:
            place = folder / path.name
            while os.path.lexists(place):
                place = place.with_name(f"earlier-{place.name}")
            path.rename(place)
        with drafting(folder.parent) as rubbish:
            old.replace(rubbish)


def _own_files(folder: Path) -> set[str]:
    """Return the names that belong to the run there, if any. One with a damaged record is known by its other files."""
    try:
        names = set(_RUN.read(folder)["files"])
    except InputError:
        if not all((folder / name).is_file() for name in _EVERY_RUN):
            return set()
        names = {*_EVERY_RUN, "metrics.json", *(path.name for path in folder.glob("table-*.parquet"))}
    return names | ({RECORD, PREVIOUS} if (folder / PREVIOUS / RECORD).is_file() else {RECORD})


def _sha(content: bytes) -> str:
    return sha256(content).hexdigest()
