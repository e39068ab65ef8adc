"""Many cascades in a few flat arrays: what shards store and what models read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]
MADE_UP_ROOT = "-1"  # in CasFlow's Twitter file, the root of every cascade; shards give it no user
NOBODY = "\0"  # begins the name of a node that has no user


def offsets_of(sizes: Array) -> Array:
    """Return where each group starts, and then the total."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def bounds_of(owner: Array, groups: int) -> Array:
    """As `offsets_of`, from the sorted group of each row."""
    return np.searchsorted(owner, np.arange(groups + 1, dtype=owner.dtype))


def ranges(starts: Array, sizes: Array) -> Array:
    """Return `arange(start, start + size)` for each pair, end to end."""
    offsets = offsets_of(sizes)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes)


@dataclass(frozen=True)
class Ragged:
    """A table whose rows are grouped by cascade: cascade `i` owns rows `offsets[i]` to `offsets[i + 1]`."""

    offsets: Array
    columns: dict[str, Array]

    @classmethod
    def group(cls, owner: Array, cascades: int, **columns: Array) -> Self:
        """Group columns whose rows are already sorted by `owner`."""
        return cls(bounds_of(owner, cascades), columns)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0].columns}
        return cls(offsets_of(np.concatenate([part.sizes for part in parts])), columns)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, column: str) -> Array:
        return self.columns[column]

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def owner(self) -> Array:
        """The cascade of each row."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def rows_of(self, cascades: Array) -> Array:
        return ranges(self.offsets[cascades], self.sizes[cascades])

    def take(self, cascades: Array) -> Self:
        """Return these cascades, in this order."""
        rows = self.rows_of(cascades)
        columns = {name: column[rows] for name, column in self.columns.items()}
        return type(self)(offsets_of(self.sizes[cascades]), columns)

    def where(self, kept: Array) -> Self:
        """Return the rows that a mask keeps. Every cascade stays, even with none."""
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        return self.group(self.owner[rows], len(self), **{name: self[name][rows] for name in self.columns})

    def total(self, values: Array) -> Array:
        """Return each cascade's sum of `values`, which has one for each row."""
        return np.bincount(self.owner, values, len(self))

    def mean(self, values: Array) -> Array:
        return self.total(values) / np.maximum(self.sizes, 1)

    def largest(self, values: Array) -> Array:
        """Return each cascade's largest of values that are 0 or more."""
        result = np.zeros(len(self), values.dtype)
        np.maximum.at(result, self.owner, values)
        return result

    def nth(self, values: Array, place: Array | int) -> Array:
        """Return each cascade's value at `place`, or at its nearest row. A cascade with no rows gets 0."""
        row = self.offsets[:-1] + np.clip(place, 0, self.sizes - 1)
        return np.append(values, 0)[np.where(self.sizes > 0, row, -1)]


@dataclass(frozen=True)
class Graphs:
    """All that was seen of some cascades inside the window. Node numbers are local to a cascade; 0 is the root.

    nodes:     `time`, `parent`, `depth`, `in_degree`, `out_degree`. The root comes first, the rest by time.
               `parent` and `depth` describe the tree of first reposts; the root is its own parent.
    events:    `time`, `source`, `target`, `step`, `counted`, `first`, by time. The post and self-reposts have
               `source == target`. `counted` rows are the cascade's events; the others are citer-to-citer edges. `first`
               marks the earliest row of each distinct edge, so those rows are the graph.
    changes:   `step`, `node`, `in_degree`, `out_degree`, by step and node: the neighbours that the node gains.
               A `window` snapshot is its own step's rows; any other is the sum of the rows up to its step.
    snapshots: how many each cascade has, empty ones included.
    users:     the id of each node, if asked for. A made-up root has none.
    """

    nodes: Ragged
    events: Ragged
    changes: Ragged
    snapshots: Array
    users: pl.Series | None = None

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        """The source and the target of each distinct edge, as rows of `nodes`."""
        first = self.events["first"]
        root = self.nodes.offsets[self.events.owner[first]]
        return self.events["source"][first] + root, self.events["target"][first] + root

    def take(self, cascades: Array) -> Graphs:
        """Return these cascades, in this order."""
        users = None if self.users is None else self.users.gather(self.nodes.rows_of(cascades))
        nodes, events, changes = (table.take(cascades) for table in (self.nodes, self.events, self.changes))
        return Graphs(nodes, events, changes, self.snapshots[cascades], users)

    @staticmethod
    def concat(parts: Sequence[Graphs]) -> Graphs:
        users = [part.users for part in parts if part.users is not None]
        return Graphs(
            Ragged.concat([part.nodes for part in parts]),
            Ragged.concat([part.events for part in parts]),
            Ragged.concat([part.changes for part in parts]),
            np.concatenate([part.snapshots for part in parts]),
            pl.concat(users) if users else None,
        )


def run_starts(*keys: Array) -> Array:
    """Return a mask of the rows at which any of the sorted `keys` takes a new value."""
    starts = np.ones(len(keys[0]), bool)
    np.logical_or.reduce([key[1:] != key[:-1] for key in keys], out=starts[1:])
    return starts


def in_order[T: (Ragged, Graphs)](lots: Iterable[tuple[Array, T]]) -> T:
    """Join lots of cascades, each given with their places in the result."""
    places, parts = zip(*lots, strict=True)
    joined, order = parts[0] if len(parts) == 1 else parts[0].concat(parts), np.argsort(np.concatenate(places))
    return joined if (order == np.arange(len(order))).all() else joined.take(order)


def count_before(events: Ragged, cascades: Array, times: Array) -> Array:
    """Return how many events each of `cascades` has before each of its `times`. Its `time` column must be sorted."""
    cascades = cascades.reshape(-1, *[1] * (times.ndim - 1))
    wanted = (cascades << 32) + np.clip(times, 0, 2**32 - 1)
    return np.searchsorted((events.owner << 32) + events["time"], wanted) - events.offsets[cascades]


def cuts(weights: Array, most: int) -> Array:
    """Return where to split rows so that the weights of each part, less its last row's, come to under `most`."""
    return np.flatnonzero(np.diff(offsets_of(weights)[:-1] // most)) + 1


def narrow(numbers: Array) -> Array:
    """Return whole numbers in the smallest type that holds them. Hashes, and all other arrays, stay as they are."""
    if numbers.dtype.kind not in "iu" or numbers.dtype == np.uint64:
        return numbers
    largest = max(int(numbers.max(initial=0)), -int(numbers.min(initial=0)))
    return numbers.astype(np.min_scalar_type(-largest - 1))


def distinct(*keys: Array) -> tuple[Array, Array]:
    """Number the distinct rows of these keys in sorted order. Return a row with each number, and each row's number.

    The keys are whole numbers, 0 or more.
    """
    joined, bound = keys[0].astype(np.int64), int(keys[0].max(initial=0)) + 1
    for key in keys[1:]:
        radix = int(key.max(initial=0)) + 1
        if bound * radix >= 2**63:
            joined, bound = distinct(joined)[1], len(joined)
        joined, bound = joined * radix + key, bound * radix
    order = np.argsort(joined)
    starts = run_starts(joined[order])
    number = np.empty_like(order)
    number[order] = np.cumsum(starts) - 1
    return order[starts], number


def tally(cascades: int, owner: Array, signs: Array | None, **keys: Array) -> Ragged:
    """Return each cascade's distinct rows of `keys`, with a `count` of them, or the sum of their `signs`."""
    example, number = distinct(owner, *keys.values())
    columns = {name: key[example] for name, key in keys.items()}
    return Ragged.group(owner[example], cascades, **columns, count=np.bincount(number, signs).astype(np.int64))


def neighbours(source: Array, target: Array) -> tuple[Array, Array]:
    """Return each pair of adjacent nodes once in either order, sorted."""
    pairs = np.sort(np.concatenate([source << 32 | target, target << 32 | source]))
    pairs = pairs[run_starts(pairs)]
    return pairs >> 32, pairs & 0xFFFFFFFF


def interval_of(time: Array, most: int, window: int) -> Array:
    """Return each time's part of the window, of `most` equal parts, or of one for each tick if there are fewer."""
    return time.astype(np.int64) * min(most, window) // window
