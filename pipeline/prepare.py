"""Preparation as users call it: raw input to a published shard folder, unless that is already up to date."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.files import RawFile, find
from cassubts.pipeline.sources import SOURCES
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.stages.runner import Runner
from cassubts.pipeline.storage.folder import Folder, stamp_of, writing
from cassubts.pipeline.storage.manifest import FORMAT_VERSION, Manifest, seal
from cassubts.pipeline.storage.store import digest
from cassubts.pipeline.task.options import PrepOptions
from cassubts.pipeline.task.protocol import Protocol
from cassubts.pipeline.task.resolve import resolve


@dataclass(frozen=True)
class Prepared:
    path: Path
    manifest: Manifest
    up_to_date: bool
    """True if there was nothing to do."""


class InputChanged(OSError):
    """An input was still being written. This passes, so a flow tries again."""


def prepare(source: str, **options: Any) -> Prepared:
    """Do what `cascade-prep SOURCE` does. The keywords are its options: `prepare("weibo", window="2h")`."""
    return run(PrepOptions(source, **options))


def run(options: PrepOptions, runner: Runner | None = None) -> Prepared:
    protocol = resolve(options)
    raw = options.raw_paths if SOURCES[options.source].expects else []
    if options.raw and not raw:
        raise InputError(f"{options.source} makes its own data: leave out --raw.")
    side = {"posts": options.posts, "follows": options.follows}
    return _publish(protocol, raw, side, options.out_path, runner or Runner(), force=options.force)


@contextmanager
def observing(
    protocol: Protocol, raw: Sequence[Path], posts: Path | None = None, follows: Path | None = None
) -> Iterator[Path]:
    """Yield a temporary shard folder of new cascades, with no labels, for forecasting.

    Every cascade is kept, in input order, with `note` and `open` in place of `split` and `growth`.
    `protocol.end` is the moment of the data; if None, that is when each file was last written.
    """
    with TemporaryDirectory(prefix="cassubts-") as scratch:
        side = {"posts": posts, "follows": follows}
        yield _publish(protocol, raw, side, Path(scratch), Runner(), labelled=False).path


def _publish(
    protocol: Protocol,
    raw: Sequence[Path],
    side: dict[str, Path | None],
    out: Path,
    runner: Runner,
    labelled: bool = True,
    force: bool = False,
) -> Prepared:
    tables = {name: Path(path) for name, path in side.items() if path is not None}
    for name, path in tables.items():
        if not path.exists():
            raise InputError(f"--{name} {path}: there is no such file.")
    if (name := str(out.absolute())).encode(errors="ignore") != bytes(out.absolute()):  # polars cannot open those
        raise InputError(f"{name!a} is not a UTF-8 name: give another --out.")
    expects = SOURCES[protocol.source].expects or "path lines"
    with writing(out.absolute(), force, lambda: runner.say(f"Waiting for another run to finish {out}.")) as folder:
        found = {"raw": find(raw, expects, but=[out, *tables.values()])}
        found |= {name: find([path], "a table") for name, path in tables.items()}
        stamps = {file.path: stamp_of(file.path) for files in found.values() for file in files}
        inputs = runner.stage("Check inputs", lambda: _with_digests(found, folder))
        digests = {name: [(Path(str(each)).name, each.digest) for each in files] for name, files in inputs.items()}
        fingerprint = digest([_release(), protocol.to_json(), digests])
        current = folder.current()
        if not force and current and current["fingerprint"] == fingerprint and folder.whole(current):
            return Prepared(out, current, up_to_date=True)

        from cassubts.pipeline.stages.order import build  # brings in polars, which "up to date" does without

        files = inputs.pop("raw")
        runner.expect(sum(file.size for file in files))
        try:
            built = build(Job(protocol, files, folder.store, folder.results, runner, _release(), labelled, inputs))
        except InputError:
            _check_unchanged(stamps)
            raise
        _check_unchanged(stamps)
        described = {name: [str(file) for file in files] for name, files in found.items()}
        manifest = seal({"fingerprint": fingerprint, "protocol": protocol.to_json(), "inputs": described, **built})
        runner.stage("Publish", lambda: folder.publish(manifest))
        return Prepared(out, manifest, up_to_date=False)


def _with_digests(found: dict[str, list[RawFile]], folder: Folder) -> dict[str, list[RawFile]]:
    digest_of = cache(folder.input_digest)
    return {
        name: [replace(file, digest=digest([digest_of(file.path), file.member])) for file in files]
        for name, files in found.items()
    }


def _check_unchanged(stamps: dict[Path, tuple[int, ...]]) -> None:
    for path, stamp in stamps.items():
        if stamp_of(path) != stamp:
            raise InputChanged(f"{path} changed while it was being read: run again once it is complete.")


@cache
def _release() -> str:
    return f"format {FORMAT_VERSION}, cassubts {version('cassubts')}, polars {version('polars')}"
