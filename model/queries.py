"""Which queries an any-age model learns from: each cascade at ages spread over its life, as far as it was followed."""

import numpy as np

from cassubts.model.evaluate.backtest_options import shorter_horizon
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array, run_starts
from cassubts.pipeline.shards.cascades import Cascades
from cassubts.pipeline.shards.ids import hash_ids

_MOST_QUERIES = 150_000
_LEAST_CLOSED = 3  # cascades
_RECENCY = 3  # where queries must be left out, the latest cascade's are kept e**3 times as often as the first's


def sample_queries(cascades: Cascades, seed: int) -> tuple[Array, Array]:
    """Return rows and ages, by post time and then by age. They depend on the data alone, and never on its order.

    Ages are even in log time, and are drawn with no regard to what came after them.
    """
    protocol, rng = cascades.protocol, np.random.default_rng(seed)
    order = by_post_time(cascades, np.arange(len(cascades)))
    each = int(np.clip(4 * _MOST_QUERIES // max(len(order), 1), 2, 24))
    ages = ages_at((np.arange(each) + rng.random((len(order), each))) / each, protocol.horizon)
    kept = askable(cascades, order, ages) & (np.diff(ages, prepend=0) > 0)
    place, ages = np.nonzero(kept)[0], ages[kept]
    chosen = np.sort(
        np.argsort(rng.exponential(size=len(place)) / np.exp(_RECENCY * place / max(len(order), 1)))[:_MOST_QUERIES]
    )
    return order[place[chosen]], ages[chosen]


def by_post_time(cascades: Cascades, rows: Array) -> Array:
    """Sort rows in a way that the order of the input does not change."""
    ids, posted = (cascades.table[name].gather(rows) for name in ("cascade_id", "posted"))
    return rows[np.lexsort((hash_ids(ids), posted.to_numpy()))]


def ages_at(shares: Array, horizon: int) -> Array:
    """Return the ages at these shares of a cascade's life, in log time."""
    early = max(horizon / 300, 1)
    return 1 + (early * ((horizon - 1) / early + 1) ** shares - early).astype(np.int64)


def askable(cascades: Cascades, rows: Array, ages: Array) -> Array:
    """Mark which of `ages`, [rows, any], are in the cohort and have some growth to learn from."""
    protocol, observed = cascades.protocol, cascades.count_before(rows, ages)
    followed = np.minimum(cascades.table["followed"].to_numpy()[rows, None], protocol.horizon)
    return (ages < followed) & (observed >= protocol.min_observed) & (observed <= (protocol.max_observed or np.inf))


def require_closed(cascades: Cascades, rows: Array) -> None:
    """Refuse queries of which too few were followed to the horizon, and say what would do."""
    protocol, followed = cascades.protocol, cascades.table["followed"].to_numpy()
    closed = int((followed[rows[run_starts(rows)]] >= protocol.horizon).sum())
    if closed >= _LEAST_CLOSED:
        return
    horizon = protocol.duration(protocol.horizon)
    if (followed >= protocol.horizon).sum() < _LEAST_CLOSED:
        raise InputError(f"The data is too short to learn growth up to {horizon}. {shorter_horizon(cascades)}")
    raise InputError(
        f"Only {closed} cascades were followed for {horizon} and had {protocol.min_observed} events or more before "
        "then, too few to train on: give more data, or prepare it with a lower --min-observed."
    )
