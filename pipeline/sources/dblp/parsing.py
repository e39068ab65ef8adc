"""One file of a dump to compact tables in the cache, so that it is parsed only once."""

import re
from codecs import BOM_UTF8
from contextlib import closing
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.files import RawFile, Span
from cassubts.pipeline.sources.dblp.json_layout import JsonLayout
from cassubts.pipeline.sources.dblp.snap_layout import SnapLayout
from cassubts.pipeline.sources.dblp.text_layout import TextLayout
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.encoding import to_parquet
from cassubts.pipeline.storage.store import Store

Layout = JsonLayout | TextLayout | SnapLayout
Block = dict[str, Any]

_HEAD = 1 << 18


def parse_files(job: Job) -> list[Block]:
    """Return the blocks of all the files. Each names its stored `records` and `references`, and counts the `bad`."""
    layouts = [(file, layout) for file in job.files if (layout := _layout_of(file))]
    _check_together(layouts)
    blocks = []
    for file, layout in layouts:
        key = ["dblp", job.release, file.digest, repr(layout), job.protocol.skip_bad_lines]
        blocks += job.cache.get(key, partial(_parse_file, job, file, layout))
    return blocks


def _layout_of(file: RawFile) -> Layout | None:
    """Tell the layout from the start of a file, whatever its name. An empty file has none."""
    head = file.head(_HEAD).removeprefix(BOM_UTF8)
    if b"\0" in head[:512]:
        raise InputError(f"{file} is not UTF-8 text: unpack it if it is a 7z archive, or save it as UTF-8.")
    if len(head) < _HEAD // 2 and not head.strip():
        return None
    if re.search(rb"^[ \t]*#(\*|index)", head, re.MULTILINE):
        return TextLayout.of(head)
    if re.search(rb"^[ \t]*[\[{]", head, re.MULTILINE):
        return JsonLayout.of(head)
    if re.match(rb"(?:\s*+[#%].*+)*+\s*+(?:[^\s,;]++[ \t,;]++[^\s,;]++[ \t\r]*+(?:\n|\Z)|\Z)", head):
        return SnapLayout.of(head, PurePath(str(file)).name)
    raise InputError(
        f"{file} is not a citation dump: it has neither JSON records, nor #index lines, nor two fields a line. "
        "Move it away, or name the right files with --raw."
    )


def _check_together(layouts: list[tuple[RawFile, Layout]]) -> None:
    """SNAP's form needs both its files, and its ids mean nothing beside AMiner's."""
    snap = {layout.dates: file for file, layout in layouts if isinstance(layout, SnapLayout)}
    aminer = [file for file, layout in layouts if not isinstance(layout, SnapLayout)]
    if snap and aminer:
        raise InputError(
            f"{next(iter(snap.values()))} has two fields a line, as SNAP's files do, and {aminer[0]} is an AMiner "
            "dump: give only one kind."
        )
    if len(snap) == 1:
        [(dates, file)] = snap.items()
        if dates:
            raise InputError(f"{file} holds only dates: give the edge list too, with another --raw.")
        raise InputError(
            f"{file} is an edge list with no dates: give a file of `paper 1999-12-31` lines too, with another --raw. "
            "If it has only years, put `dates` in its name."
        )


def _parse_file(job: Job, file: RawFile, layout: Layout) -> list[Block]:
    skip_bad = job.protocol.skip_bad_lines
    blocks, lines, last = [], 0, ""

    def refuse(line: int, cause: str) -> InputError:
        return InputError(f"{file}, line {line}: {cause}. Mend it, or pass --skip-bad-lines to drop such records.")

    work = partial(_parse_block, layout, skip_bad, job.store)
    with closing(job.runner.map(work, file.spans(job.scratch, layout.boundary))) as results:
        for block in results:
            if block["problem"] and not skip_bad:
                raise refuse(lines + block["problem"].line, block["problem"].cause)
            blocks.append(block)
            lines, last = lines + block["lines"], block["last"] or last
    if isinstance(layout, JsonLayout) and layout.array and last != "]" and not skip_bad:
        raise InputError(
            f"{file}, line {lines + 1}: the array has no closing ], so the file was cut short. "
            "Fetch it again, or pass --skip-bad-lines to use what is there."
        )
    return blocks


def _parse_block(layout: Layout, skip_bad: bool, store: Store, span: Span) -> Block:
    data = span.read().removeprefix(BOM_UTF8)
    records = layout.parse(data, skip_bad)
    table, references = records.compact()
    return {
        "records": store.put("cache/records.parquet", to_parquet(table)),
        "references": store.put("cache/references.parquet", to_parquet(references)),
        "bad": records.bad,
        "problem": records.problem,
        "lines": int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))),
        "last": (data[-64:].rstrip() or data.rstrip())[-1:].decode("latin-1"),  # spares a copy of the block
    }
