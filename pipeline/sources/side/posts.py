"""`--posts`: each post's text and photos, and its author's counts of followers and of users followed."""

from functools import partial

import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.columns import Columns
from cassubts.pipeline.raw.files import RawFile
from cassubts.pipeline.raw.rows import Rows, quoted
from cassubts.pipeline.raw.scan import scan
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.encoding import from_parquet, to_parquet
from cassubts.pipeline.storage.store import Store

_COUNTS = ("photos", "followers", "following")
_FACTS = ("text", *_COUNTS)


def read_posts(job: Job, files: list[RawFile], ids: pl.Series) -> tuple[pl.DataFrame, int]:
    """Return `cascade_id` and the `post_` columns for those of `ids` that are listed, and how many lines were bad."""
    names = {"cascade": ("cascade", "cascade_id", job.protocol.reader.get("cascade_column", "cascade"))}
    remedy = f"--posts needs a header with cascade and any of {', '.join(_FACTS)}"
    columns = Columns(names | {fact: (fact,) for fact in _FACTS}, ("cascade",), remedy)
    scans = [scan(job, file, columns, partial(_set_aside, job.store)) for file in files]
    parts = [
        from_parquet(job.store.source(name))
        .filter(pl.col("cascade").is_in(ids.implode()))
        .with_columns(pl.col("line") + before, file=number)
        for number, each in enumerate(scans)
        for before, name in each.results
    ]
    if not parts:
        raise InputError(f"--posts {files[0]} has no rows: export it again.")
    posts = pl.concat(parts, how="diagonal")
    facts = [fact for fact in _FACTS if fact in posts.columns]
    clash = pl.any_horizontal(pl.col(facts).drop_nulls().n_unique().over("cascade") > 1)
    clashing = posts.filter(clash)
    if len(clashing) and not job.protocol.skip_bad_lines:
        copies = clashing.filter(cascade=clashing["cascade"][0]).unique(facts, maintain_order=True)
        one, other = (scans[file].place(line) for file, line in copies.select("file", "line").head(2).rows())
        raise InputError(
            f"{other}: the cascade {quoted(copies['cascade'][0])} has other values in {one}. "
            "Keep one, or pass --skip-bad-lines to drop both."
        )
    merged = posts.remove(clash).group_by(cascade_id="cascade").agg(pl.col(facts).max().name.prefix("post_"))
    return merged, len(clashing) + sum(each.bad for each in scans)


def _set_aside(store: Store, rows: Rows) -> str:
    rows.require("cascade")
    rows.check_ids("cascade")
    for column in _COUNTS:
        if column in rows.frame.columns:
            rows.parse_counts(column)
    text = pl.col("^text$").cast(pl.String).str.replace_all("\r\n?", "\n")
    return store.put("cache/posts.parquet", to_parquet(rows.frame.with_columns(text)))
