"""Rows to cascades: finds each one's post, and counts time from it."""

import numpy as np
import polars as pl

from cassubts.pipeline.events import Events
from cassubts.pipeline.ragged import Array, run_starts
from cassubts.pipeline.raw.rows import NO_VALUE
from cassubts.pipeline.sources.events.pieces import Piece, read_pieces
from cassubts.pipeline.stages.graphs import order_by

_NEVER = np.iinfo(np.int64).max


def assemble(pieces: list[Piece], buckets: range) -> Events:
    read = read_pieces(pieces, buckets)
    if "parent" not in read.columns:
        read = read.with_columns(parent=pl.lit(None, pl.UInt32))
    rows = _without_overlap(read) if pieces[0].file != pieces[-1].file else read
    encoded = rows["cascade"].to_arrow(compat_level=pl.CompatLevel.oldest()).dictionary_encode()
    ids, cascade = pl.Series(encoded.dictionary).cast(pl.String), encoded.indices.to_numpy()
    rows = rows.with_columns(parent=_parents(rows))
    posts = _posts(rows, cascade, len(ids))
    line = np.full(len(ids), _NEVER)
    np.minimum.at(line, cascade, rows["line"].to_numpy())

    order = np.sort(cascade.astype(np.int64) << 32 | np.arange(len(rows)))
    owner, row = order >> 32, order & 0xFFFF_FFFF
    time = (rows["time"].to_numpy()[row] - posts["time"].to_numpy()[owner]) // 1000
    entries = pl.DataFrame({"cascade": owner.astype(np.uint32), "time": time, "row": row}).filter(time >= 0)
    skipped = {"shared_row": len(read) - len(rows), "before_post": len(rows) - len(entries)}
    user, parent = (pl.lit(rows[name]).gather(pl.col("row")).cast(pl.String) for name in ("user", "parent"))
    return Events(
        posts.select("root", "excluded", cascade_id=ids, posted=pl.col("time") // 1000, line=line),
        entries,
        user=user,
        parent=parent,
        skipped={reason: count for reason, count in skipped.items() if count},
    )


def _without_overlap(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep each row as many times as the file that repeats it most has it. Rows are compared by a 64-bit hash."""
    key = rows.select("cascade", "user", "parent", "time").hash_rows().to_numpy()
    order = order_by(key, np.arange(len(rows)))  # equal rows stay in file order
    place = np.arange(len(rows), dtype=np.uint64)
    copy = np.empty_like(place)
    copy[order] = place - np.maximum.accumulate(place * run_starts(key[order], rows["file"].to_numpy()[order]))
    return rows.filter(pl.Series(key + copy).is_first_distinct())


def _parents(rows: pl.DataFrame) -> pl.Series:
    """Words such as NA and NULL stand for no parent, unless a user of that name is in the cascade by then."""
    parent = rows["parent"]
    if parent.dtype != pl.String or not (word := parent.is_in(NO_VALUE).fill_null(False)).any():
        return parent
    users = rows.filter(pl.col("user").cast(pl.String).is_in(NO_VALUE))
    since = users.group_by("cascade", parent=pl.col("user").cast(pl.String)).agg(since=pl.col("time").min())
    named = rows.filter(word).join(since, ["cascade", "parent"], "left", maintain_order="left")
    own_row = (named["since"] == named["time"]) & (named["user"].cast(pl.String) == named["parent"])
    return parent.scatter(word.arg_true().filter(((named["since"] > named["time"]) | own_row).fill_null(True)), None)


def _posts(rows: pl.DataFrame, cascade: Array, cascades: int) -> pl.DataFrame:
    """Return each cascade's `time` and `root`: of its earliest rows with no parent, the one whose user sorts first.

    A cascade with no such row is `excluded`. Its earliest row stands in for the post, with that row's parent as root.
    """
    time, parentless = rows["time"].to_numpy(), rows["parent"].is_null().to_numpy()
    has_post = np.zeros(cascades, bool)
    has_post[cascade[parentless]] = True
    able = np.flatnonzero(parentless if has_post.all() else parentless | ~has_post[cascade])
    posted = np.full(cascades, _NEVER)
    np.minimum.at(posted, cascade[able], time[able])
    tied = able[time[able] == posted[cascade[able]]]
    author = pl.coalesce(pl.col("parent").cast(pl.String), pl.col("user").cast(pl.String))
    roots = rows[tied].select(cascade=cascade[tied], root=author).group_by("cascade").min().sort("cascade")
    return roots.with_columns(time=posted, excluded=pl.when(pl.Series(~has_post)).then(pl.lit("no_post")))
