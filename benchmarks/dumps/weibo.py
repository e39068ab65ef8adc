"""Write path lines of the size and shape of the 2016 Weibo dump: 119,313 cascades, 24 M events, 540 MB.

Sizes have a heavy tail, most reposts hang off the post, a few users repost twice, and a line is not in time order.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

CASCADES, USERS, LARGEST = 119_313, 6_738_040, 60_000
MIDNIGHT = 1_464_710_400  # 2016-06-01 in Beijing
DAY = 86_400
BUSY = np.array([5, 2, 1, 1, 1, 1, 3, 6, 9, 11, 12, 11, 10, 9, 9, 9, 9, 9, 8, 8, 9, 9, 9, 7])  # posts, by hour
AT_ONCE = 10_000


def events(rng: np.random.Generator, sizes: np.ndarray) -> pl.DataFrame:
    """Return a row an event, by cascade and time. `parent` is a row, and a post is its own."""
    total, post = sizes.sum(), np.repeat(sizes.cumsum() - sizes, sizes)
    number = np.arange(total) - post
    typical_delay = np.repeat(rng.normal(8 + 0.28 * np.log(sizes), 0.9), sizes)
    delay = (1 + rng.lognormal(typical_delay, 1.5) % (DAY - 1)).astype(int) * (number > 0)
    indirect = rng.random(total) > np.repeat(rng.beta(5, 2, len(sizes)), sizes)
    user = 1 + (USERS * rng.power(0.4, total)).astype(int)
    again = (number > 1) & (rng.random(total) < 0.008)
    return pl.DataFrame(
        {
            "post": post,
            "time": np.sort(post * DAY + delay) % DAY,
            "parent": post + indirect * (number * rng.power(1 / 3, total)).astype(int),
            "user": np.where(again, np.roll(user, 1), user),
            "place": rng.random(total) * (number > 0),
        }
    )


def paths(user: pl.Series, parent: np.ndarray) -> pl.Series:
    """Return the users from the post down to each row. A parent comes before its children."""
    found, known = user.cast(pl.String), parent == np.arange(len(parent))
    while len(level := np.flatnonzero(~known & known[parent])):
        found = found.scatter(level, found.gather(parent[level]) + "/" + found.gather(level))
        known[level] = True
    return found


def lines(rng: np.random.Generator, ids: np.ndarray) -> pl.DataFrame:
    table = events(rng, (10 + rng.lognormal(3.55, 1.85, len(ids))).clip(max=LARGEST).astype(int))
    table = table.with_columns(path=paths(table["user"], table["parent"].to_numpy())).sort("post", "place")
    cascades = table.group_by("post", maintain_order=True).agg(
        pl.first("user"), pl.len(), pl.concat_str("path", "time", separator=":").str.join(" ")
    )
    posted = MIDNIGHT + 3600 * (rng.choice(24, len(ids), p=BUSY / BUSY.sum()) + rng.random(len(ids)))
    return cascades.select(pl.Series("id", ids), "user", pl.Series("posted", posted.astype(int)), "len", "path")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--cascades", type=int, default=CASCADES)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng, ids = np.random.default_rng(args.seed), np.arange(args.cascades) + 1
    with args.out.open("wb") as out:
        for some in np.split(ids, range(AT_ONCE, len(ids), AT_ONCE)):
            lines(rng, some).write_csv(out, separator="\t", include_header=False)


if __name__ == "__main__":
    main()
