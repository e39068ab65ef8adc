"""What a model is handed: a view of some queries, and, for fitting, the labels that it may use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import Array, Graphs, Ragged
from cassubts.pipeline.task.protocol import Protocol


@dataclass(frozen=True)
class View:
    """Queries, each a cascade at an age, and what was known of each at that moment. It holds nothing later.

    queries: a row a query, with `cascade_id`, `age` (ticks since the post), `observed`, `posted` and `root`; the local
             `hour` and `weekday` where the source has them; and any `post_*` and `context_*` columns.
    """

    protocol: Protocol
    queries: pl.DataFrame
    _rows: Array
    """Each query's cascade, as a row of the table that the view was taken from."""
    _graphs: Callable[[Array, Array, bool], Iterator[tuple[Array, Graphs]]]

    def __len__(self) -> int:
        return len(self.queries)

    def take(self, places: Array) -> Self:
        """Return these queries, in this order."""
        return replace(self, queries=self.queries[places], _rows=self._rows[places])

    def chunks(self, users: bool = False) -> Iterator[tuple[Array, Graphs]]:
        """Yield the queries' graphs a bounded number at a time, each lot with its places in `queries`.

        Which queries come together depends on the order of the raw input: let no result depend on it.
        """
        return self._graphs(self._rows, self.queries["age"].to_numpy(), users)

    def graphs(self, users: bool = False) -> Graphs:
        """Return every query's graph, in order."""
        places, parts = zip(*self.chunks(users), strict=True)
        return Graphs.concat(parts).take(np.argsort(np.concatenate(places)))


@dataclass(frozen=True)
class Labels:
    """What came after each query of a view, in the view's order."""

    growth: Array
    """The events from the query's moment to the horizon."""
    held_out: Array
    """Marks the queries of `val`, on which a model stops early and makes its choices."""
    _rows: Array
    _later: Callable[[Array], Iterator[tuple[Array, Ragged]]]

    @property
    def train(self) -> Array:
        return np.flatnonzero(~self.held_out)

    @property
    def val(self) -> Array:
        return np.flatnonzero(self.held_out)

    def take(self, places: Array) -> Self:
        return replace(self, growth=self.growth[places], held_out=self.held_out[places], _rows=self._rows[places])

    def growth_by(self, times: Array) -> Array:
        """Return the growth before each of these rising times since the post, as [queries, times]."""
        counts, width = np.zeros((len(self.growth), len(times)), np.int64), len(times) + 1
        for places, later in self._later(self._rows):
            cell = later.owner * width + np.searchsorted(times, later["time"], "right")
            counts[places] = np.bincount(cell, minlength=len(places) * width).reshape(-1, width)[:, :-1].cumsum(1)
        return counts
