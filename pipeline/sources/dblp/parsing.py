"""One file of a dump to compact tables in the cache, so that it is parsed only once.

A layout gives a row for each record of a block, with any of the text fields `id`, `year`, `title`, `references` and
`key`, the id as references spell it. A row with a key and no id only holds references. A `mention` is no record of its
own: it only tells a paper's year, which other rows may tell again.
"""

import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import offsets_of
from cassubts.pipeline.raw.columns import Columns, listed
from cassubts.pipeline.raw.files import NOT_UTF8, RawFile, Span
from cassubts.pipeline.raw.lines import Lines
from cassubts.pipeline.raw.rows import Rows
from cassubts.pipeline.raw.scan import scan
from cassubts.pipeline.sources.dblp import open_citations
from cassubts.pipeline.sources.dblp.json_layout import JsonLayout, keys_in
from cassubts.pipeline.sources.dblp.network import totals
from cassubts.pipeline.sources.dblp.text_layouts import SnapLayout, TaggedLayout
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.stages.runner import Task
from cassubts.pipeline.storage.encoding import to_parquet
from cassubts.pipeline.storage.store import Store

Layout = JsonLayout | TaggedLayout | SnapLayout
Block = dict[str, Any]

MOST_IN_THREADS = 700 << 20  # bytes of JSON: msgspec holds the GIL, and above this processes pay for their start
_HEAD = 1 << 18
_TEXTS = dict.fromkeys(("id", "key", "year", "title"), pl.String())
_FIELDS = pl.Schema({**_TEXTS, "references": pl.List(pl.String), "mention": pl.Boolean()})


def parse_files(job: Job) -> list[Block]:
    """Return the blocks of all the files. Each names its stored `records` and `references`, and counts the `bad`."""
    skip_bad = job.protocol.skip_bad_lines
    layouts = {file: layout for file in job.files if (layout := _layout_of(file, skip_bad))}
    _check_together(layouts)
    keys = {file: ["dblp", job.release, file.digest, repr(layout), skip_bad] for file, layout in layouts.items()}
    parsed = _parse(job, {file: layout for file, layout in layouts.items() if not job.cache.holds(keys[file])})
    return [block for file, key in keys.items() for block in job.cache.get(key, partial(parsed.get, file))]


def lacking(job: Job, what: str) -> InputError:
    """Refuse a dump in which no record has `what`, and show what its records do have."""
    file, others = job.files[0], " and the other files" * (len(job.files) > 1)
    keys = keys_in(head) if (head := file.head(_HEAD).removeprefix(BOM_UTF8).lstrip())[:1] in b"[{" else []
    remedy = "Give Semantic Scholar's papers and citations together"
    if not {"corpusid", "citingcorpusid"} & set(keys):
        remedy = "Check that --raw names the right files" + ", or call the keys id, year and references" * bool(keys)
    found = f" The first has the keys {listed(keys)}." * bool(keys)
    return InputError(f"{file}{others}: no record has {what}.{found} {remedy}.")


def _layout_of(file: RawFile, skip_bad: bool) -> Layout | Columns | None:
    """Tell the layout from the start of a file, whatever its name. An empty file has none."""
    head = file.head(_HEAD).removeprefix(BOM_UTF8)
    if head.startswith(b"PAR1"):
        raise InputError(f"{file} is Parquet, which is not read as a citation dump: give its JSON Lines or CSV form.")
    if b"\0" in head[:512]:
        raise InputError(f"{file} {NOT_UTF8}. If it is a 7z archive, extract it.")
    if len(head) < _HEAD // 2 and not head.strip():
        return None
    if re.search(rb'(?im)^(?=[\w"; ,\t|]*\bciting\b)[\w"; ,\t|]*\bcited\b', head[:1024]):
        return open_citations.COLUMNS
    if re.search(rb"^[ \t]*#(\*|index)", head, re.MULTILINE):
        return TaggedLayout.of(head)
    if re.search(rb"^[ \t]*[\[{]", head, re.MULTILINE):
        return JsonLayout.of(head, skip_bad)
    if re.match(rb"(?:\s*+[#%].*+)*+\s*+(?:[^\s,;]++[ \t,;]++[^\s,;]++[ \t\r]*+(?:\n|\Z)|\Z)", head):
        return SnapLayout.of(head, PurePath(str(file)).name)
    raise InputError(
        f"{file} is not a citation dump: it has neither JSON records, nor #index lines, nor two fields a line, "
        "nor OpenCitations' header. Move it away, or name the right files with --raw."
    )


def _check_together(layouts: dict[RawFile, Layout | Columns]) -> None:
    """SNAP's form needs both its files, and its ids mean nothing beside another dump's."""
    kinds = {layout.dates if isinstance(layout, SnapLayout) else None: file for file, layout in layouts.items()}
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


def _parse(job: Job, layouts: dict[RawFile, Layout | Columns]) -> dict[RawFile, list[Block]]:
    """The files' blocks share one pool, since a dump may be thousands of small pages."""
    blocks: dict[RawFile, list[Block]] = {file: [] for file in layouts}
    lines = {file: Lines(str(file), job.protocol.skip_bad_lines) for file in layouts}
    owners: deque[RawFile] = deque()

    def tasks() -> Iterator[Task[Block]]:
        for file, layout in layouts.items():
            if not isinstance(layout, Columns):
                for span in file.spans(job.scratch, layout.boundary):
                    owners.append(file)
                    yield partial(_parse_block, layout, job.store), span

    json = sum(file.size * (1 if file.plain else 5) for file, each in layouts.items() if isinstance(each, JsonLayout))
    with closing(job.runner.run_all(tasks(), processes=json > MOST_IN_THREADS)) as results:
        for block in results:
            lines[file := owners.popleft()].add(block["lines"], block["problem"], block["bad"])
            blocks[file].append(block)
    for file, layout in layouts.items():
        if isinstance(layout, Columns):
            blocks[file] = [block for _, block in scan(job, file, layout, partial(_parse_rows, job.store)).results]
        elif isinstance(layout, JsonLayout) and layout.array and not any(block["closed"] for block in blocks[file]):
            lines[file].add(0, (1, "the array has no closing ], so the file was cut short and is best fetched again"))
    return blocks


def _parse_block(layout: Layout, store: Store, span: Span) -> Block:
    data = span.read().removeprefix(BOM_UTF8)
    rows = layout.parse(data)
    closed = (data[-64:].rstrip() or data.rstrip()).endswith(b"]")  # spares a copy of the block
    return _store(store, rows.frame) | {"lines": rows.lines, "problem": rows.problem, "bad": rows.bad, "closed": closed}


def _parse_rows(store: Store, rows: Rows) -> Block:
    return _store(store, open_citations.records(rows)) | {"bad": rows.bad}


def _store(store: Store, frame: pl.DataFrame) -> Block:
    """Store the records, with `year` as a number or null, and the references. Keys become 64-bit hashes.

    Of five million papers, two share a hash about once in a million dumps. `digest` stands for a record's references,
    in any order.
    """
    frame = pl.concat([_FIELDS.to_frame(), frame], how="diagonal")
    count = frame["references"].list.len().fill_null(0)
    cited = frame["references"].explode(empty_as_null=False, keep_nulls=False).hash().alias("key")
    records = frame.select(
        "id",
        "title",
        pl.col("year").str.extract(r"^\s*([1-9][0-9]{3})(?:[^0-9]|$)").cast(pl.Int16),
        pl.col("mention").fill_null(False),
        count=count,
        key=pl.coalesce("key", "id").hash(),
        digest=totals(cited.to_numpy().view(np.int64), offsets_of(count.to_numpy())),
    )
    tables = {"records": records, "references": cited.to_frame()}
    return {name: store.put(f"cache/{name}.parquet", to_parquet(table)) for name, table in tables.items()}
