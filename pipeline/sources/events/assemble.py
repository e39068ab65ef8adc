"""Rows to cascades: finds each one's post, and counts time from it."""

from pathlib import Path

import numpy as np
import polars as pl

from cassubts.pipeline.events import Events
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.sources.events.copies import one_row_a_message, without_overlap
from cassubts.pipeline.sources.events.parents import read_parents, with_authors, without_false_parents
from cassubts.pipeline.sources.events.pieces import REPLY, Piece, read_pieces
from cassubts.pipeline.sources.events.posts import earliest, find_posts, with_post_rows, with_real_times, with_replies


def assemble(
    pieces: list[Piece], linked: bool, first_post: int | None, old: Path | bytes | None, buckets: range
) -> Events:
    """Return the cascades of these buckets.

    linked:     whether parents led rows to their cascades.
    first_post: the earliest real time, unless all are offsets.
    old:        the keys of cascades whose post is in a file that was left out.
    """
    rows = read_pieces(pieces, buckets)
    has_ids, several = "id" in rows.columns, pieces[0].file != pieces[-1].file
    encoded = rows["key"].to_arrow().dictionary_encode()
    size = len(encoded.dictionary)
    rows = rows.rename({"cascade": "name"}).with_columns(
        cascade=encoded.indices.to_numpy(),
        id=pl.col("id").fill_null(0) if has_ids else pl.lit(0, pl.UInt64),
        parent=pl.col("parent") if "parent" in rows.columns else pl.lit(None, pl.UInt32),
    )
    rows = without_false_parents(rows, size)
    if old is not None:
        late = pl.col("key").is_in(pl.read_ipc_stream(old)["key"].implode())
        rows = rows.with_columns(role=pl.when(late).then(REPLY).otherwise("role"))
    if "offset" in rows.columns:
        rows = with_post_rows(rows) if first_post is None else with_real_times(rows, first_post)
    read = rows = with_replies(rows)
    reading = read_parents(rows, linked)
    if has_ids:
        rows = one_row_a_message(rows, ["id"] if reading.messages else ["id", "user"])
    if several:
        settled = (rows["id"] > 0) & (rows["id"] != rows["key"]) & reading.messages
        rows = pl.concat([rows.filter(settled), without_overlap(rows.filter(~settled))], rechunk=True)
    rows, unknown = with_authors(rows, reading.messages)
    posts = find_posts(rows, size)
    posted, line = posts["time"].to_numpy(), earliest(read, size, "line")
    cascades = posts.select("root", "excluded", cascade_id=_names(posts, read), posted=posted // 1000, line=line)

    order = np.sort(rows["cascade"].to_numpy().astype(np.int64) << 32 | np.arange(len(rows)))
    owner, row = order >> 32, order & 0xFFFF_FFFF  # a stable sort by cascade, quicker than argsort
    age = rows["time"].to_numpy()[row] - posted[owner]
    if several:
        cascades = cascades.hstack(_files(read, posted))
        if (rows["precision"] != rows["precision"].min()).any():
            age += posted[owner] % rows["precision"].to_numpy()[row]  # a row with no seconds ignores the post's too
    events = pl.DataFrame({"cascade": owner.astype(np.uint32), "time": age // 1000, "row": row}).filter(age >= 0)
    user, parent = (pl.lit(rows[name]).gather(pl.col("row")).cast(pl.String) for name in ("user", "parent"))
    skipped = {"shared_row": len(read) - len(rows), "before_post": len(rows) - len(events)}
    counts = {"tried": reading.tried, "found": reading.found, "unknown": unknown, "messages": int(reading.messages)}
    return Events(cascades, events, lambda kept: kept.select(user=user, parent=parent), skipped=skipped, counts=counts)


def _names(posts: pl.DataFrame, rows: pl.DataFrame) -> pl.Series:
    """A cascade that no row names is called after the missing message that its first row answers."""
    nameless = rows.filter(posts["name"].is_null().to_numpy()[rows["cascade"].to_numpy()])
    firsts = nameless.group_by("cascade").agg(pl.coalesce("name", "parent").cast(pl.String).sort_by("time").first())
    return posts["name"].cast(pl.String).scatter(firsts["cascade"], firsts["name"])


def _files(rows: pl.DataFrame, posted: Array) -> list[pl.Series]:
    """Return, for each cascade, the latest file that holds its post and the latest that holds any of it."""
    cascade, file, time = (rows[name].to_numpy() for name in ("cascade", "file", "time"))
    home, last = np.zeros((2, len(posted)), np.uint32)
    np.maximum.at(home, cascade, file * (time <= posted[cascade]))
    np.maximum.at(last, cascade, file)
    return [pl.Series("home_file", home), pl.Series("last_file", last)]
