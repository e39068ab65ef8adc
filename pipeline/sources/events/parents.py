"""What the parent column means: users or messages, and the ways in which a post says that it has no parent."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import NOBODY, Array
from cassubts.pipeline.raw.rows import PLACEHOLDERS
from cassubts.pipeline.sources.events.keys import ODD, find, key_of
from cassubts.pipeline.sources.events.pieces import REPLY
from cassubts.pipeline.sources.events.posts import is_earliest

_SAMPLE = 20_000
_USER, _PARENT, _TIME = pl.col("user").cast(pl.String), pl.col("parent").cast(pl.String), pl.col("time")


class Reading(NamedTuple):
    """How the parents read, in a sample of the cascades."""

    messages: bool
    tried: int
    """Parents that should match a row: those in a cascade with a post, unless they merely repeat its id."""
    found: int


def without_false_parents(rows: pl.DataFrame, cascades: int) -> pl.DataFrame:
    """Empty the parent of posts that give 0 or themselves. If only a few seem to, they are replies to a missing post.

    In any other row a parent 0 means the post, unless the cascade has such a user or message by then.
    """
    zero = pl.col("parent") == ("0" if rows["parent"].dtype == pl.String else 0)
    firsts = np.flatnonzero(is_earliest(rows, cascades))
    first = rows[firsts].with_columns(row=firsts).drop_nulls("parent")
    posts = first.filter(zero | (_USER == _PARENT) | (pl.col("id") == pl.Series(key_of(first["parent"]))))
    if 2 * posts["cascade"].n_unique() > cascades:
        rows = rows.with_columns(rows["parent"].clone().scatter(posts["row"], None))
    if rows.select(zero.any()).item():
        is_zero = (_USER == "0") | (pl.col("id") | 1 == pl.lit(key_of(pl.Series(["0"]))[0] | ODD))
        false = zero & (pl.when(is_zero).then(_TIME).min().over("cascade") > _TIME).fill_null(True)
        role = pl.when(false).then(REPLY).otherwise("role")
        rows = rows.with_columns(parent=pl.when(~false).then("parent"), role=role)
    return rows


def read_parents(rows: pl.DataFrame, linked: bool) -> Reading:
    """Parents are messages if as many match a message as a user: numeric ids match both now and then."""
    rows = rows.filter(pl.col("cascade") % math.ceil(len(rows) / _SAMPLE) == 0)
    named, made_up = rows["parent"].is_not_null().to_numpy(), rows["line"].is_null().to_numpy()
    user, (message, of_post) = _users(rows), _messages(rows)
    as_user = (named & (user >= 0) & ~made_up[user]).sum()
    as_message = (named & ((message >= 0) | of_post)).sum()
    found = named & ((message >= 0) | (user >= 0))
    has_post = np.isin(rows["cascade"], rows["cascade"].filter(~named))
    tried = named if linked else found | (named & has_post & ~of_post)
    no_match = (rows["id"] > 0).any() and not found.any()
    messages = linked or (as_message >= as_user and (as_message > 0 or no_match))
    return Reading(bool(messages and named.any()), int(tried.sum()), int(found.sum()))


def with_authors(rows: pl.DataFrame, messages: bool) -> tuple[pl.DataFrame, int]:
    """Make each `parent` a user, or null for the post. Also return how many named a message that is not there."""
    if not messages:
        somebody = pl.when(~_PARENT.is_in(PLACEHOLDERS)).then("parent")
        return rows.with_columns(parent=somebody) if rows["parent"].dtype == pl.String else rows, 0
    rows = rows.with_columns(user=pl.when(pl.col("line").is_not_null()).then("user"))  # a made-up post has no author
    if rows["user"].has_nulls():  # replies to a deleted author's message must still find its node
        rows = rows.with_columns(
            user=pl.coalesce(_USER, pl.when("reply", pl.col("id") > 0).then(NOBODY + pl.col("id").cast(str)))
        )
    row, of_post = _messages(rows)
    unknown = rows["parent"].is_not_null().to_numpy() & (row < 0) & ~of_post
    if unknown.any():
        row = np.where(unknown, _users(rows), row)
    authors = rows["user"].gather(pl.Series(row).set(pl.Series(row < 0), None))
    return rows.with_columns(parent=authors), int((unknown & (row < 0)).sum())


def _messages(rows: pl.DataFrame) -> tuple[Array, Array]:
    """Return the row of each parent as a message of the same cascade, or -1; and whether it is the cascade's id."""
    parent, cascade, own = key_of(rows["parent"]), rows["key"].to_numpy(), rows["id"].to_numpy()
    salt, of_post = cascade << 1, parent | ODD == cascade
    row = np.where(parent > 0, find(parent + salt, own + salt), -1)
    posts = np.full(int(rows["cascade"].to_numpy().max(initial=0)) + 1, -1, np.int32)
    posts[rows["cascade"].to_numpy()[own == cascade]] = np.flatnonzero(own == cascade)
    return np.where(of_post & (row < 0), posts[rows["cascade"].to_numpy()], row), of_post


def _users(rows: pl.DataFrame) -> Array:
    """Return a row in which each parent is the user, in the same cascade, or -1."""
    user, parent = (rows.select("cascade", name=column).hash_rows().to_numpy() for column in (_USER, _PARENT))
    return find(parent, user)
