"""What is known of a cascade besides its events: the tables of `--posts` and `--follows`."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.raw.columns import Columns, fold, listed
from cassubts.pipeline.raw.files import RawFile
from cassubts.pipeline.raw.rows import Rows, quoted
from cassubts.pipeline.raw.scan import scan
from cassubts.pipeline.stages.centrality import centrality
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.encoding import from_parquet, to_parquet
from cassubts.pipeline.storage.store import Store

_COUNTS = ("photos", "followers", "following")
_FACTS = ("text", *_COUNTS)
_ENDS = ("follower", "followed")


class Found(NamedTuple):
    table: pl.DataFrame
    bad_lines: int
    unused_columns: list[str]


def add_context(job: Job, cascades: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Return `cascades`, in order, with the columns that the tables give, null where unknown; and notes on the join."""
    notes = []
    for flag, files in job.side.items():
        read, key, noun = (_posts, "cascade_id", "id") if flag == "posts" else (_follows, "root", "poster")
        found, bad, unused = read(job, files, cascades[key].unique())
        matched = int(cascades[key].is_in(found[key].implode()).sum())
        if not matched and job.labelled:  # in a forecast, no cascade may depend on which others come with it
            raise InputError(
                f"--{flag} {files[0]} matches no cascade: it lacks the {noun} of each, such as "
                f"{quoted(cascades[key][0])}. Give a table that spells ids as the raw input does."
            )
        if matched < len(cascades):
            notes.append(f"--{flag} has the {noun} of {matched:,} of {len(cascades):,} cascades; the rest are unknown.")
        if unused:
            notes.append(
                f"--{flag} has columns that are not used: {listed(unused)}. --post-features names those to use."
            )
        if bad:
            notes.append(f"--{flag}: malformed or clashing lines skipped: {bad:,}.")
        cascades = cascades.join(found, on=key, how="left", maintain_order="left")
    return cascades, notes


def _posts(job: Job, files: list[RawFile], ids: pl.Series) -> Found:
    """Find `cascade_id` and the `post_` columns for those of `ids` that are listed."""
    columns = _post_columns(job.protocol.reader)
    scans = [scan(job, file, columns, partial(_store_posts, job.store)) for file in files]
    parts = [
        from_parquet(job.store.source(name))
        .filter(pl.col("cascade").is_in(ids.implode()))
        .with_columns(pl.col("line") + before, file=number)
        for number, each in enumerate(scans)
        for before, name in each.results
    ]
    posts = pl.concat([ids.alias("cascade").clear().to_frame(), *parts], how="diagonal")
    facts = [fact for fact in columns.names if fact != "cascade" and fact in posts.columns]
    clash = pl.any_horizontal(False, pl.col(facts).drop_nulls().n_unique().over("cascade") > 1)
    clashing = posts.filter(clash)
    if len(clashing) and not job.protocol.skip_bad_lines:
        copies = clashing.filter(cascade=clashing["cascade"][0]).unique(facts, maintain_order=True)
        one, other = (scans[file].place(line) for file, line in copies.select("file", "line").head(2).rows())
        raise InputError(
            f"{other}: the cascade {quoted(copies['cascade'][0])} has other values in {one}. "
            "Keep one, or pass --skip-bad-lines to drop both."
        )
    merged = posts.remove(clash).group_by(cascade_id="cascade").agg(pl.col(facts).max())
    tables = [each.table for each in scans]
    unused = {name: None for t in tables for at, name in enumerate(t.header) if name and at not in t.places.values()}
    return Found(
        merged.rename({fact: f"post_{fact}" for fact in _FACTS}, strict=False),
        len(clashing) + sum(each.bad for each in scans),
        list(unused),
    )


def _post_columns(options: dict[str, Any]) -> Columns:
    """No other column is used unasked, since an export's likes and scores were counted later than the post."""

    def named(option: str) -> list[str]:
        return [name.strip() for name in (options.get(option) or "").split(",") if name.strip()]

    asked = {fold(name) if fold(name) in _FACTS else f"post_{name}": (name,) for name in named("post_features")}
    ids = ("cascade", "cascade_id", *named("cascade_column"), *named("id_column"))
    remedy = f"--posts needs a header with cascade, and any of {', '.join(_FACTS)} or those that --post-features names"
    return Columns({"cascade": ids} | {fact: (fact,) for fact in _FACTS} | asked, ("cascade", *asked), remedy)


def _store_posts(store: Store, rows: Rows) -> str:
    rows.require("cascade")
    rows.check_ids("cascade")
    for column in rows.frame.columns:
        if column in _COUNTS:
            rows.parse_counts(column)
        elif column.startswith("post_"):
            rows.tidy_values(column)
    text = pl.col("^text$").cast(pl.String).str.replace_all("\r\n?", "\n")
    return store.put("cache/posts.parquet", to_parquet(rows.frame.with_columns(text)))


def _follows(job: Job, files: list[RawFile], roots: pl.Series) -> Found:
    """Find `root` and the `context_follow_` columns for those of `roots` in the network.

    A user is known by a 64-bit hash of the id. Among ten million users, two share one in 3 networks in a million.
    """
    key = ["follows", job.release, job.protocol.skip_bad_lines, [file.digest for file in files]]
    network = job.cache.get(key, lambda: _measure_follows(job, files))
    users = from_parquet(job.store.source(network["users"]))
    table = pl.DataFrame({"root": roots, "key": roots.hash()}).join(users, on="key").drop("key")
    return Found(table, network["bad"], [])


def _measure_follows(job: Job, files: list[RawFile]) -> dict[str, Any]:
    columns = Columns({end: (end,) for end in _ENDS}, _ENDS, "--follows needs a header with follower and followed")
    scans = [scan(job, file, columns, partial(_store_follows, job.store)) for file in files]

    def blocks(kind: str) -> Iterator[Array]:
        return (from_parquet(job.store.source(own[kind])).to_numpy().T for each in scans for _, own in each.results)

    keys = pl.Series(np.hstack([np.empty((1, 0), np.uint64), *blocks("keys")])[0]).sort().unique(maintain_order=True)
    numbers = (np.searchsorted(keys.to_numpy(), own).astype(np.int32) for own in blocks("keys"))
    follower, followed = np.hstack([np.empty((2, 0), np.int32), *map(np.take, numbers, blocks("edges"), strict=True)])
    measures = centrality(follower, followed, np.array([0, len(keys)]))
    users = pl.DataFrame({"key": keys, **{f"context_follow_{name}": values for name, values in measures.items()}})
    return {"users": job.store.put("cache/follows.parquet", to_parquet(users)), "bad": sum(s.bad for s in scans)}


def _store_follows(store: Store, rows: Rows) -> dict[str, str]:
    """Store a block's sorted `keys`, and its `edges` as positions among them."""
    rows.require(*_ENDS)
    rows.check_ids(*_ENDS)
    keys, edges = np.unique([rows.frame[end].hash().to_numpy() for end in _ENDS], return_inverse=True)
    tables = {"keys": pl.DataFrame({"key": keys}), "edges": pl.DataFrame(list(edges.astype(np.int32)))}
    return {name: store.put(f"cache/{name}.parquet", to_parquet(table, False)) for name, table in tables.items()}
