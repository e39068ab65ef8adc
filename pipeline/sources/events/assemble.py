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
    rows = read_pieces(pieces, buckets)
    if "parent" not in rows.columns:
        rows = rows.with_columns(parent=pl.lit(None, pl.UInt32))
    encoded = rows["cascade"].to_arrow(compat_level=pl.CompatLevel.oldest()).dictionary_encode()
    ids = pl.Series(encoded.dictionary).cast(pl.String)
    read = rows = rows.with_columns(cascade=encoded.indices.to_numpy(), parent=_parents(rows))
    if several := pieces[0].file != pieces[-1].file:
        rows = _without_overlap(read)
    cascade = rows["cascade"].to_numpy()
    posts = _posts(rows, len(ids))
    posted, line = posts["time"].to_numpy(), np.full(len(ids), _NEVER)
    np.minimum.at(line, read["cascade"].to_numpy(), read["line"].to_numpy())
    cascades = posts.select("root", "excluded", cascade_id=ids, posted=pl.col("time") // 1000, line=line)

    order = np.sort(cascade.astype(np.int64) << 32 | np.arange(len(rows)))
    owner, row = order >> 32, order & 0xFFFF_FFFF
    age = rows["time"].to_numpy()[row] - posted[owner]
    if several:
        cascades = cascades.hstack(_files(read, posted))
        age[(age < 0) & (-age < rows["precision"].to_numpy()[row])] = 0  # early only for want of its seconds
    events = pl.DataFrame({"cascade": owner.astype(np.uint32), "time": age // 1000, "row": row}).filter(age >= 0)
    skipped = {"shared_row": len(read) - len(rows), "before_post": len(rows) - len(events)}
    user, parent = (pl.lit(rows[name]).gather(pl.col("row")).cast(pl.String) for name in ("user", "parent"))
    return Events(cascades, events, user, parent, skipped={why: count for why, count in skipped.items() if count})


def _without_overlap(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep each row as many times as the file that repeats it most has it. Rows are compared by a 64-bit hash.

    Files with coarser times are compared with the finer ones, whose times they have either cut or rounded.
    """
    kept = rows.clear()
    for (precision,), more in sorted(rows.partition_by("precision", as_dict=True).items()):
        both = pl.concat([kept, more])
        place = np.arange(len(both), dtype=np.uint64)
        file = np.where(place < len(kept), -1, both["file"].to_numpy().astype(np.int32))
        tries = []
        for half in (0, precision // 2) if len(kept) else (0,):
            key = both.select("cascade", "user", "parent", (pl.col("time") + half) // precision).hash_rows().to_numpy()
            order, copy = order_by(key, np.arange(len(both))), np.empty_like(place)  # equal rows stay in file order
            copy[order] = place - np.maximum.accumulate(place * run_starts(key[order], file[order]))
            tries.append(pl.Series(key + copy).is_first_distinct())
        kept = both.filter(min(tries, key=pl.Series.sum))
    return kept


def _files(rows: pl.DataFrame, posted: Array) -> list[pl.Series]:
    """Return, for each cascade, the latest file that holds its post and the latest that holds any of it."""
    cascade, file, time = (rows[name].to_numpy() for name in ("cascade", "file", "time"))
    home, last = np.zeros((2, len(posted)), np.uint32)
    np.maximum.at(home, cascade, file * (time <= posted[cascade]))
    np.maximum.at(last, cascade, file)
    return [pl.Series("home_file", home), pl.Series("last_file", last)]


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


def _posts(rows: pl.DataFrame, cascades: int) -> pl.DataFrame:
    """Return each cascade's `time` and `root`: of its earliest rows with no parent, the one whose user sorts first.

    A cascade with no post is `excluded`. Its earliest row stands in for the post, with that row's parent as root.
    """
    cascade, time, parentless = rows["cascade"].to_numpy(), rows["time"].to_numpy(), rows["parent"].is_null().to_numpy()

    def earliest(able: Array) -> pl.DataFrame:
        posted = np.full(cascades, _NEVER)
        np.minimum.at(posted, cascade[able], time[able])
        tied = rows[able[time[able] == posted[cascade[able]]]]
        author = pl.coalesce(pl.col("parent").cast(pl.String), pl.col("user").cast(pl.String))
        return tied.group_by("cascade").agg(pl.first("time"), root=author.min()).sort("cascade")

    posts, lost = earliest(np.flatnonzero(parentless)), np.ones(cascades, bool)
    lost[posts["cascade"].to_numpy()] = False
    lost[_not_posts(rows, posts, cascades)] = True
    if lost.any():
        posts = earliest(np.flatnonzero(parentless | lost[cascade]))
    return posts.with_columns(excluded=pl.when(pl.Series(lost)).then(pl.lit("no_post")))


def _not_posts(rows: pl.DataFrame, posts: pl.DataFrame, cascades: int) -> Array:
    """Return the cascades in which earlier reposts show that the real post is missing. One slip of a clock does not."""
    cascade, posted = rows["cascade"].to_numpy(), np.full(cascades, -_NEVER)
    posted[posts["cascade"].to_numpy()] = posts["time"].to_numpy()
    doubted = cascade[(rows["time"].to_numpy() <= posted[cascade]) & rows["parent"].is_not_null().to_numpy()]
    table = rows.filter(np.isin(cascade, doubted, kind="table")).join(posts, "cascade", suffix="_posted")
    parent, lead = pl.col("parent").cast(pl.String), pl.col("time_posted") - pl.col("time")
    table = table.with_columns(named=pl.len().over("cascade", "parent"), of_root=(parent == pl.col("root")))
    rival = pl.col("named").filter((lead >= 0) & ~pl.col("of_root")).max() + (lead > 0).any() > pl.col("of_root").sum()
    found = table.group_by("cascade").agg(lost=rival | ((lead >= 60_000).sum() > 1))
    return found.filter("lost")["cascade"].to_numpy()
