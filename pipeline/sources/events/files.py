"""The files that a job needs, parsed through the cache. A forecast leaves the old ones unopened."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from cassubts.pipeline.raw.files import RawFile
from cassubts.pipeline.sources.events.parse import parse
from cassubts.pipeline.sources.events.pieces import ALL_BUCKETS, read_piece
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.store import digest

File = dict[str, Any]
"""What `parse` returns, with the file's `name` and its `key` in the cache."""

_GROUP_FILES, _GROUP_BYTES = 64, 1 << 19


def parse_files(job: Job) -> tuple[list[File], str]:
    """Also return the stored keys of the cascades in any files that end before the cut-off, and are left out.

    A late reply to one of those must not pass for a new post.
    """
    raws, old = job.files, ""
    if (since := job.cutoff.since) is not None:
        groups = list(_groups(raws))
        keys = ([_settings(job), "".join(raw.digest for raw in group)] for group in groups)
        outlines = [job.cache.get(key, partial(_outline, job, group)) for key, group in zip(keys, groups, strict=True)]
        since = min(1000 * since, max(latest for latest, _ in outlines))  # the newest file shows the moment
        raws = [raw for group, (latest, _) in zip(groups, outlines, strict=True) if latest >= since for raw in group]
        if past := [pl.read_ipc_stream(job.store.source(name)) for latest, name in outlines if latest < since]:
            old = job.store.put("cache/keys.arrow", pl.concat(past, rechunk=True).write_ipc_stream(None).getvalue())
    files = [_parsed(job, raw) for raw in raws]
    if any("id 0" in file["traits"] for file in files):  # then a parent 0 is that message, and marks no post
        files = [_parsed(job, raw, "parent 0" in file["traits"]) for raw, file in zip(raws, files, strict=True)]
    return files, old


def _settings(job: Job) -> list[Any]:
    return ["events", job.release, job.protocol.reader, job.protocol.timezone, job.protocol.skip_bad_lines]


def _parsed(job: Job, raw: RawFile, zero_is_id: bool = False) -> File:
    key = digest([_settings(job), raw.digest, zero_is_id])
    file: File = job.cache.get(key, partial(parse, job, raw, zero_is_id))
    return file | {"name": str(raw), "key": key}


def _groups(raws: list[RawFile]) -> Iterator[list[RawFile]]:
    """Cut the list where the files' own checksums say, so that adding or removing one changes few groups."""
    start = size = 0
    for stop, raw in enumerate(raws, 1):
        size += raw.size
        before_large = stop == len(raws) or raws[stop].size >= _GROUP_BYTES  # an old one must not join new ones
        if before_large or size >= _GROUP_BYTES or int(raw.digest[-4:], 16) % _GROUP_FILES == 0:
            yield raws[start:stop]
            start, size = stop, 0


def _outline(job: Job, group: list[RawFile]) -> tuple[int, str]:
    """Return the group's latest time, and the stored keys of its cascades. Offsets may be of any time."""
    files = [_parsed(job, raw) for raw in group]
    pieces = (job.store.source(name) for file in files for _, name, loose in file["pieces"] if not loose)
    keys = [np.unique(read_piece(piece, ALL_BUCKETS, "key")["key"]) for piece in pieces]
    table = pl.DataFrame({"key": np.unique(np.concatenate([np.empty(0, np.uint64), *keys]))})
    latest = max(2**62 if "offset" in file["traits"] else file["latest"] for file in files)
    return latest, job.store.put("cache/keys.arrow", table.write_ipc_stream(None).getvalue())
