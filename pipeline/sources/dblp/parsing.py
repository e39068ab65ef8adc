"""One file of a dump to compact tables in the cache, so that it is parsed only once.

A layout's `parse` gives a row for each record of a block, with any of `id`, `year`, `references` and `key`, the id as
references spell it. All are text. A row with a key and no id only holds references.
"""

import re
from codecs import BOM_UTF8
from contextlib import closing
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import offsets_of
from cassubts.pipeline.raw.files import NOT_UTF8, RawFile, Span
from cassubts.pipeline.raw.lines import Lines
from cassubts.pipeline.sources.dblp.json_layout import JsonLayout
from cassubts.pipeline.sources.dblp.network import totals
from cassubts.pipeline.sources.dblp.text_layouts import SnapLayout, TaggedLayout
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.encoding import to_parquet
from cassubts.pipeline.storage.store import Store

Layout = JsonLayout | TaggedLayout | SnapLayout
Block = dict[str, Any]

_HEAD = 1 << 18
_FIELDS = pl.Schema({"id": pl.String(), "key": pl.String(), "year": pl.String(), "references": pl.List(pl.String)})


def parse_files(job: Job) -> list[Block]:
    """Return the blocks of all the files. Each names its stored `records` and `references`, and counts the `bad`."""
    layouts = [(file, layout) for file in job.files if (layout := _layout_of(file, job.protocol.skip_bad_lines))]
    _check_together(layouts)
    blocks = []
    for file, layout in layouts:
        key = ["dblp", job.release, file.digest, repr(layout), job.protocol.skip_bad_lines]
        blocks += job.cache.get(key, partial(_parse_file, job, file, layout))
    return blocks


def _layout_of(file: RawFile, skip_bad: bool) -> Layout | None:
    """Tell the layout from the start of a file, whatever its name. An empty file has none."""
    head = file.head(_HEAD).removeprefix(BOM_UTF8)
    if b"\0" in head[:512]:
        raise InputError(f"{file} {NOT_UTF8}. If it is a 7z archive, extract it.")
    if len(head) < _HEAD // 2 and not head.strip():
        return None
    if re.search(rb"^[ \t]*#(\*|index)", head, re.MULTILINE):
        return TaggedLayout.of(head)
    if re.search(rb"^[ \t]*[\[{]", head, re.MULTILINE):
        return JsonLayout.of(head, skip_bad)
    if re.match(rb"(?:\s*+[#%].*+)*+\s*+(?:[^\s,;]++[ \t,;]++[^\s,;]++[ \t\r]*+(?:\n|\Z)|\Z)", head):
        return SnapLayout.of(head, PurePath(str(file)).name)
    raise InputError(
        f"{file} is not a citation dump: it has neither JSON records, nor #index lines, nor two fields a line. "
        "Move it away, or name the right files with --raw."
    )


def _check_together(layouts: list[tuple[RawFile, Layout]]) -> None:
    """SNAP's form needs both its files, and its ids mean nothing beside another dump's."""
    kinds = {layout.dates if isinstance(layout, SnapLayout) else None: file for file, layout in layouts}
    dates, edges, other = map(kinds.get, (True, False, None))
    if other and (dates or edges):
        raise InputError(f"{dates or edges} has two fields a line, unlike {other}: give only one kind of dump.")
    if dates and not edges:
        raise InputError(f"{dates} holds only dates: give the edge list too, with another --raw.")
    if edges and not dates:
        raise InputError(
            f"{edges} is an edge list with no dates: give a file of `paper 1999-12-31` lines too, with another --raw. "
            "If it has only years, put `dates` in its name."
        )


def _parse_file(job: Job, file: RawFile, layout: Layout) -> list[Block]:
    blocks, done = [], Lines(str(file), job.protocol.skip_bad_lines)
    work = partial(_parse_block, layout, job.store)
    with closing(job.runner.map(work, file.spans(job.scratch, layout.boundary))) as results:
        for block in results:
            done.add(block["lines"], block["problem"], block["bad"])
            blocks.append(block)
    if isinstance(layout, JsonLayout) and layout.array and not any(block["closed"] for block in blocks):
        done.add(0, (1, "the array has no closing ], so the file was cut short and is best fetched again"))
    return blocks


def _parse_block(layout: Layout, store: Store, span: Span) -> Block:
    """Store the records, with `year` as a number or null, and the references. Keys become 64-bit hashes.

    Of five million papers, two share a hash about once in a million dumps. `digest` stands for a record's references,
    in any order.
    """
    data = span.read().removeprefix(BOM_UTF8)
    rows = layout.parse(data)
    frame = pl.concat([_FIELDS.to_frame(), rows.frame], how="diagonal")
    count = frame["references"].list.len().fill_null(0)
    cited = frame["references"].explode(empty_as_null=False, keep_nulls=False).hash().alias("key")
    records = frame.select(
        "id",
        pl.col("year").str.extract(r"^\s*([1-9][0-9]{3})(?:[^0-9]|$)").cast(pl.Int16),
        count=count,
        key=pl.coalesce("key", "id").hash(),
        digest=totals(cited.to_numpy().view(np.int64), offsets_of(count.to_numpy())),
    )
    return {
        "records": store.put("cache/records.parquet", to_parquet(records)),
        "references": store.put("cache/references.parquet", to_parquet(cited.to_frame())),
        "lines": rows.lines,
        "problem": rows.problem,
        "bad": rows.bad,
        "closed": (data[-64:].rstrip() or data.rstrip()).endswith(b"]"),  # spares a copy of the block
    }
