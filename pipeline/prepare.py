"""Preparation as users call it: raw input to a published shard folder, unless that is already up to date."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.files import Frame, RawFile, find, is_frame, stamp_from, unpack
from cassubts.pipeline.sources import SOURCES
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.stages.runner import Runner
from cassubts.pipeline.storage.cache import Cache
from cassubts.pipeline.storage.folder import Folder, writing
from cassubts.pipeline.storage.manifest import FORMAT_VERSION, Manifest, seal
from cassubts.pipeline.storage.store import MemoryStore, digest
from cassubts.pipeline.task.options import PrepOptions
from cassubts.pipeline.task.protocol import Protocol
from cassubts.pipeline.task.resolve import resolve

if TYPE_CHECKING:
    from cassubts.pipeline.shards import Shards

Inputs = dict[str, list[RawFile]]
"""The files of `raw` and of each side table."""

MOST_IN_MEMORY = 128 << 20  # bytes of raw files


@dataclass(frozen=True)
class Prepared:
    path: Path
    manifest: Manifest
    up_to_date: bool
    """True if there was nothing to do."""


class InputChanged(OSError):
    """An input was still being written. This passes, so a flow tries again."""


def prepare(source: str, **options: Any) -> Prepared:
    """Do what `cascade-prep SOURCE` does. The keywords are its options: `prepare("weibo", window="2h")`.

    `raw`, `posts` and `follows` take polars, pandas and Arrow tables as well as paths.
    """
    return run(PrepOptions(source, **options))


def run(options: PrepOptions, runner: Runner | None = None) -> Prepared:
    protocol = resolve(options)
    raw = options.raw_paths if SOURCES[options.source].expects else []
    if options.raw is not None and not raw:
        raise InputError(f"{options.source} makes its own data: leave out --raw.")
    if protocol.reader.get("post_features") and options.posts is None:
        raise InputError("--post-features names columns of --posts: give that table too.")
    side = {"posts": options.posts, "follows": options.follows, "split-file": options.split_file}
    finder = partial(_find, protocol, raw, side, [options.out_path])
    return _publish(protocol, finder, options.out_path, runner or Runner(), options.force)


def observe(
    protocol: Protocol,
    raw: Sequence[Any],
    side: dict[str, Any] | None = None,
    cache: Path | None = None,
    since: int | None = None,
    but: Sequence[Path] = (),
) -> Shards:
    """Read new cascades, to forecast or score them, into shards that have no labels and no split.

    Under a fixed window every cascade is kept, in the order of the input, with how long it was `followed` and the
    `reason` for which training would have dropped it. The shards stay in memory, unless the input is too large for
    that or `cache` names a folder, in which the next call finds what this one parsed. `but` lists
    files in the raw folders that are no input.
    """
    from cassubts.pipeline.shards import Shards
    from cassubts.pipeline.stages.order import build

    found = _find(protocol, raw, side or {}, [*but, *filter(None, [cache])])
    job: dict[str, Any] = {"labelled": False, "since": since}
    if cache or sum(file.size for file in found["raw"] if not isinstance(file, Frame)) > MOST_IN_MEMORY:
        scratch = TemporaryDirectory(prefix="cassubts-")
        shards = Shards(_publish(protocol, lambda: found, cache or Path(scratch.name), Runner(), **job).path)
        weakref.finalize(shards, scratch.cleanup)
        return shards
    inputs = {name: [replace(file, digest=str(n)) for n, file in enumerate(files)] for name, files in found.items()}
    store = MemoryStore()
    inputs = {name: unpack(files, lambda: store.scratch) for name, files in inputs.items()}
    built = build(Job(protocol, inputs.pop("raw"), store, Cache(store), Runner(), "", side=inputs, **job))
    return Shards("the input", ({"fingerprint": "", "protocol": protocol.to_json(), **built}, store))


def _find(protocol: Protocol, raw: Sequence[Any], side: dict[str, Any], but: list[Path]) -> Inputs:
    """Return the files of `raw`, and of each side table that is given."""
    tables = {name: table for name, table in side.items() if table is not None}
    for name, table in tables.items():
        if not is_frame(table) and not Path(table).exists():
            raise InputError(f"--{name} {table}: there is no such file.")
    expects = SOURCES[protocol.source].expects or "path lines"
    encoding = protocol.reader.get("encoding")
    found = {"raw": find(raw, expects, [*but, *tables.values()], encoding)}
    return found | {name: find([table], "a table", (), encoding) for name, table in tables.items()}


def _publish(
    protocol: Protocol,
    finder: Callable[[], Inputs],
    out: Path,
    runner: Runner,
    force: bool = False,
    **job: Any,
) -> Prepared:
    if (name := str(out.absolute())).encode(errors="ignore") != bytes(out.absolute()):  # polars cannot open those
        raise InputError(f"{name!a} is not a UTF-8 name: give another --out.")
    with writing(out.absolute(), force, lambda: runner.say(f"Waiting for another run to finish {out}.")) as folder:
        found = finder()  # only now, since the inputs may have changed during the wait
        inputs = runner.stage("Check inputs", lambda: _with_digests(found, folder))
        digests = {
            name: [(each.member or each.path.name, each.digest) for each in files] for name, files in inputs.items()
        }
        fingerprint = digest([_release(), protocol.to_json(), digests, job])
        current = folder.current()
        if not force and current and current["fingerprint"] == fingerprint and folder.whole(current):
            return Prepared(out, current, up_to_date=True)

        from cassubts.pipeline.stages.order import build  # brings in polars, which "up to date" does without

        inputs = {name: unpack(files, lambda: folder.store.scratch) for name, files in inputs.items()}
        files = inputs.pop("raw")
        runner.expect(sum(file.size for file in files))
        try:
            built = build(Job(protocol, files, folder.store, folder.results, runner, _release(), side=inputs, **job))
        except InputError:
            _check_unchanged(found)
            raise
        _check_unchanged(found)
        described = {name: [str(file) for file in files] for name, files in found.items()}
        manifest = seal({"fingerprint": fingerprint, "protocol": protocol.to_json(), "inputs": described, **built})
        runner.stage("Publish", lambda: folder.publish(manifest))
        return Prepared(out, manifest, up_to_date=False)


def _with_digests(found: Inputs, folder: Folder) -> Inputs:
    checksums = folder.input_digests(chain(*found.values()))
    return {
        name: [replace(file, digest=file.digest or f"{file.reading} {checksums[file.stamp]}") for file in files]
        for name, files in found.items()
    }


def _check_unchanged(found: Inputs) -> None:
    for file in chain(*found.values()):
        if file.stamp and stamp_from(file.path.stat()) != file.stamp:
            raise InputChanged(f"{file.path} changed while it was being read: run again once it is complete.")


@cache
def _release() -> str:
    return f"format {FORMAT_VERSION}, cassubts {version('cassubts')}, polars {version('polars')}"
