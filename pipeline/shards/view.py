"""What a model is handed: a view of some queries, and, for fitting, the labels that it may use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import Array, Graphs, in_order
from cassubts.pipeline.task.protocol import Protocol

if TYPE_CHECKING:
    from cassubts.pipeline.shards.cascades import Cascades


@dataclass(frozen=True, eq=False)
class View:
    """Queries, each a cascade at an age, and what was known of each at that moment. It holds nothing later.

    queries: a row a query, with `cascade_id`, `age` (ticks since the post), `observed`, `posted` and `root`; the local
             `hour` and `weekday` where the source has them; and any `post_*` and `context_*` columns.
    """

    protocol: Protocol
    queries: pl.DataFrame
    rows: Array
    """Each query's cascade, as a row of the table that the view was taken from."""
    _graphs: Callable[[Array, Array, bool], Iterator[tuple[Array, Graphs]]]
    cascades: Cascades | None = None
    """For any-age shards, all that had happened by the latest query's moment. A query may use only its own past."""

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def moments(self) -> Array:
        """The tick at which each query is asked."""
        return self.queries["posted"].to_numpy() + self.queries["age"].to_numpy()

    def take(self, places: Array) -> Self:
        """Return these queries, in this order."""
        return replace(self, queries=self.queries[places], rows=self.rows[places])

    def chunks(self, users: bool = False) -> Iterator[tuple[Array, Graphs]]:
        """Yield the queries' graphs a bounded number at a time, each lot with its places in `queries`.

        Which queries come together depends on the order of the raw input: let no result depend on it.
        """
        return self._graphs(self.rows, self.queries["age"].to_numpy(), users)

    def graphs(self, users: bool = False) -> Graphs:
        """Return every query's graph, in order."""
        return in_order(self.chunks(users))

    def stack(self, rows_of: Callable[[Graphs, pl.DataFrame], Array], users: bool = False) -> Array:
        """Return, in order, the row that a function of some graphs and their queries gives for each query."""
        stacked = None
        for places, graphs in self.chunks(users):
            rows = rows_of(graphs, self.queries[places])
            stacked = np.empty((len(self), *rows.shape[1:]), rows.dtype) if stacked is None else stacked
            stacked[places] = rows
        return np.empty(0) if stacked is None else stacked


@dataclass(frozen=True)
class Labels:
    """What came after each query of a view, in the view's order."""

    growth: Array
    """The events from the query's moment to the horizon, or as far as it was followed."""
    held_out: Array
    """Marks the queries of `val`, on which a model stops early and makes its choices."""
    followed: Array
    """The age up to which growth is known: the horizon, unless the cascade is young."""
    _rows: Array
    _counted: Array
    """What `_count_before` gives at the query's age."""
    _count_before: Callable[[Array, Array], Array]

    @property
    def train(self) -> Array:
        return np.flatnonzero(~self.held_out)

    @property
    def val(self) -> Array:
        return np.flatnonzero(self.held_out)

    def take(self, places: Array) -> Self:
        return replace(self, **{name: each[places] for name, each in vars(self).items() if not callable(each)})

    def growth_by(self, ages: Array) -> Array:
        """Return the growth before `ages`, [ages] or [queries, ages], as [queries, ages]. It stops at `followed`."""
        counts = self._count_before(self._rows, np.minimum(ages, self.followed[:, None]))
        return np.maximum(counts - self._counted[:, None], 0)
