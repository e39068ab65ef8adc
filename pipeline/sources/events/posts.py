"""Which row of a cascade is its post.

A row that is a `reply` cannot be. One is known to be if its `id` is its cascade's `key`, or its `role` says so.
"""

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import Array
from cassubts.pipeline.sources.events.pieces import MINUTE, POST, REPLY

_NEVER = 2**62
_NO_CHANCE = 10  # so many rows do not have their cascade's id by chance
_TIME = pl.col("time")


def earliest(rows: pl.DataFrame, cascades: int, column: str = "time") -> Array:
    """Return the least value in each cascade."""
    least = np.full(cascades, _NEVER)
    np.minimum.at(least, rows["cascade"].to_numpy(), rows[column].fill_null(_NEVER).to_numpy())
    return least


def is_earliest(rows: pl.DataFrame, cascades: int) -> Array:
    """Tell the rows that no other of their cascade comes before."""
    tied: Array = rows["time"].to_numpy() == earliest(rows, cascades)[rows["cascade"].to_numpy()]
    return tied


def with_post_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Offsets alone: the post is at 0. One that has no row gets one, with no `line`, by the first reposter's parent."""
    rows = rows.with_columns(role=pl.when(pl.col("parent").is_null(), _TIME == 0).then(POST).otherwise(REPLY))
    lacking = rows.filter(pl.max("role").over("cascade") == REPLY).with_columns(pl.min("name").over("cascade"))
    firsts = lacking.filter(_TIME.min().over("cascade") == _TIME)
    posts = firsts.sort("parent", nulls_last=True).unique("cascade", keep="first", maintain_order=True)
    posts = posts.select("cascade", "name", "key", "file", "precision", user="parent", id="key", time=0, role=POST)
    return pl.concat([rows, posts], how="diagonal_relaxed", rechunk=True)


def with_real_times(rows: pl.DataFrame, first_post: int) -> pl.DataFrame:
    """Offsets beside posts with real times. A cascade that has no such post is lost, and put at the first one."""
    posted = pl.when(~pl.col("offset").fill_null(False), pl.col("parent").is_null()).then(_TIME).min().over("cascade")
    time = pl.when("offset").then(_TIME + posted.fill_null(first_post)).otherwise(_TIME)
    return rows.with_columns(
        time=time,
        role=pl.when("offset").then(REPLY).otherwise("role"),
        precision=pl.when("offset").then(1).otherwise("precision"),
    )


def with_replies(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `reply`. A file of replies may repeat the post, and either of the two rows may be the one that is kept."""
    if (rows["role"] == POST).any():
        tops = rows.with_row_index("row").filter(pl.col("parent").is_null())
        again = tops.filter(pl.max("role").over("cascade", "user", _TIME // MINUTE) == POST)
        rows = rows.with_columns(rows["role"].clone().scatter(again["row"], POST))
    return rows.with_columns(reply=pl.col("parent").is_not_null() | (pl.col("role") == REPLY))


def find_posts(rows: pl.DataFrame, cascades: int) -> pl.DataFrame:
    """Return each cascade's `name`, `time` and `root`, from its earliest row that can be a post; in a tie, by user.

    If most posts are known as such, no other row can be one; if many are known by their id, no row with another id can.
    A cascade with no post is `excluded`. Its earliest row stands in for the post, with that row's parent as root.
    """

    def firsts(among: pl.DataFrame) -> pl.DataFrame:
        tied = among.filter(is_earliest(among, cascades))
        root = pl.when("reply").then(pl.col("parent").cast(pl.String)).otherwise(pl.col("user").cast(pl.String))
        return tied.group_by("cascade").agg(pl.min("name", "time"), root=root.min())

    able = rows.filter(~pl.col("reply"))
    known = able.filter(is_known := (pl.col("id") == pl.col("key")) | (pl.col("role") == POST))
    if certain := 2 * known["cascade"].n_unique() > able["cascade"].n_unique():
        able = known
    elif known.filter(id=pl.col("key"))["cascade"].n_unique() >= _NO_CHANCE:
        able = able.filter(is_known | (pl.col("id") == 0))
    posts, lost = firsts(able), np.ones(cascades, bool)
    lost[posts["cascade"].to_numpy()] = False
    if not certain:
        lost[_not_posts(rows, posts, cascades)] = True
    orphans = rows.filter(lost[rows["cascade"].to_numpy()]).with_columns(pl.min("name").over("cascade"))
    stand_ins = firsts(orphans).with_columns(excluded=pl.lit("no_post"))
    return pl.concat([posts.filter(~lost[posts["cascade"].to_numpy()]), stand_ins], how="diagonal").sort("cascade")


def _not_posts(rows: pl.DataFrame, posts: pl.DataFrame, cascades: int) -> Array:
    """Return the cascades in which earlier reposts show that the real post is missing. One slip of a clock does not.

    A repost a minute or more before the seeming post needs a witness: a second one that is no later than the post, or
    an answer to its author. Or an early repost's parent is a rival to the poster: named as often, or more often if no
    repost is strictly earlier.
    """
    cascade, posted = rows["cascade"].to_numpy(), np.full(cascades, -_NEVER)
    posted[posts["cascade"].to_numpy()] = posts["time"].to_numpy()
    doubted = cascade[(rows["time"].to_numpy() <= posted[cascade]) & rows["reply"].to_numpy()]
    table = rows.filter(np.isin(cascade, doubted, kind="table")).join(posts, "cascade", suffix="_posted")
    parent, lead = pl.col("parent").cast(pl.String), pl.col("time_posted") - pl.col("time")
    table = table.with_columns(named=pl.len().over("cascade", "parent"), of_root=(parent == pl.col("root")))
    rival_named = pl.col("named").filter((lead >= 0) & ~pl.col("of_root")).max()
    rival = rival_named + (lead > 0).any() > pl.col("of_root").sum()
    early, user = lead >= MINUTE, pl.col("user").cast(pl.String)
    second = early.any() & (((lead >= 0) & pl.col("reply")).sum() > 1)
    answered = (early & (user != pl.col("root")) & user.is_in(parent.implode())).any()
    found = table.group_by("cascade").agg(lost=rival | second | answered)
    return found.filter("lost")["cascade"].to_numpy()
