"""The shard reader."""

import weakref
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import MADE_UP_ROOT, Array, Graphs, Ragged, count_before, in_order
from cassubts.pipeline.shards.cascades import Cascades
from cassubts.pipeline.shards.view import Labels, View
from cassubts.pipeline.storage.encoding import from_parquet, from_tensors
from cassubts.pipeline.storage.manifest import Manifest, lease
from cassubts.pipeline.storage.store import Store
from cassubts.pipeline.task.protocol import Protocol

if TYPE_CHECKING:
    import networkx as nx


class Shards:
    """One version of a shard folder. It stays readable while this object lives, whatever is published meanwhile.

    Cascades are addressed by their row in `cascades`. Every file is checked when it is first read.
    """

    def __init__(self, path: str | Path, unpublished: tuple[Manifest, Store] | None = None) -> None:
        self.path = Path(path)
        if unpublished:
            self.manifest, self._store = unpublished
        else:
            (self.manifest, held), self._store = lease(self.path), Store(self.path.absolute())
            if held:
                weakref.finalize(self, held.close)
        self.protocol = Protocol.from_json(self.manifest["protocol"])
        self.fingerprint: str = self.manifest["fingerprint"]
        self._checked: dict[str, Any] = {}

    def __len__(self) -> int:
        return self.manifest["counts"]["kept"]

    def __repr__(self) -> str:
        return f"Shards({str(self.path)!r}: {len(self):,} cascades of {self.protocol})"

    @cached_property
    def cascades(self) -> pl.DataFrame:
        """A row a cascade, by post time."""
        return from_parquet(self._file("cascades"))

    def rows(self, split: str) -> Array:
        """Return the rows of `train`, `val` or `test`."""
        self._require_window()
        if split not in (splits := self.manifest["counts"]["splits"]):
            raise InputError(f"Unknown split {split!r}: choose from {', '.join(splits)}.")
        return np.flatnonzero((self.cascades["split"] == split).to_numpy())

    def verify(self) -> None:
        """Check every file now."""
        for kind, names in self.manifest["files"].items():
            for number in range(len(names)):
                self._file(kind, number)

    def any_age(self) -> Cascades:
        """Return every event of shards that were made with `--window any`, to take views from."""
        if not self.protocol.any_age:
            raise InputError(
                f"{self.path} has one fixed window, and this needs every age: prepare it with --window any."
            )
        return Cascades(self.protocol, self.cascades, self.manifest["moment"], self._tables)

    def view(self, rows: Array | None = None) -> View:
        """Return these cascades, or all, as queries at the window. It has no labels."""
        self._require_window()
        rows = self._chosen(rows)
        queries = self.cascades[rows].drop("growth", "split", "nodes", "edges", "followed", "reason", strict=False)
        queries = queries.with_columns(age=pl.lit(self.protocol.window, pl.Int64))
        return View(self.protocol, queries, rows, lambda rows, ages, users: self._graphs(rows, users))

    def labels(self, rows: Array | None = None) -> Labels:
        """Return the labels of `view(rows)`. Those outside `train` are held out."""
        self._require_window()
        rows = self._chosen(rows)
        growth, held_out = (
            self.cascades["growth"].to_numpy()[rows],
            (self.cascades["split"] != "train").to_numpy()[rows],
        )
        followed = np.full(len(rows), self.protocol.horizon)
        return Labels(growth, held_out, followed, rows, np.zeros_like(growth), self._count_later)

    def chunks(self, rows: Array | None = None, users: bool = False) -> Iterator[tuple[Array, Graphs]]:
        """Yield the inputs of these rows, or of all, a shard at a time, each with its cascades' rows."""
        view = self.view(rows)
        return ((view.rows[places], graphs) for places, graphs in view.chunks(users))

    def graphs(self, rows: Array | None = None, users: bool = False) -> Graphs:
        """Return the inputs of these rows, or of all, in that order."""
        return self.view(rows).graphs(users)

    def later(self, rows: Array | None = None) -> Ragged:
        """As `graphs`, for the sorted `time` of each event from the window to the horizon. Never an input."""
        self._require_window()
        return in_order(self._tables("later", self._chosen(rows)))

    def later_edges(self, cascade_id: str) -> pl.DataFrame:
        """Return one cascade's `time`, `parent`, `user` and `counted` from the window to the horizon."""
        if not self.protocol.later_edges:
            raise InputError(f"{self.path} has no edges after the window: run cascade-prep with --later-edges.")
        row = self.row_of(cascade_id)
        number, inside = self._index.row(row)
        edges = from_parquet(self._file("later_edges", number)).filter(row=inside).drop("row")
        return edges.with_columns(pl.col("parent").fill_null(self.cascades["root"][row] or MADE_UP_ROOT))

    def nodes(self) -> pl.DataFrame:
        """Return a row per node of every cascade."""
        graphs = self.graphs(users=True)
        number = np.arange(graphs.nodes.offsets[-1]) - graphs.nodes.offsets[graphs.nodes.owner]
        return self._frame(graphs.nodes, node=number, user=graphs.users)

    def events(self) -> pl.DataFrame:
        """Return a row per event inside the window. `source` and `target` are nodes."""
        return self._frame(self.graphs().events)

    def edges(self) -> pl.DataFrame:
        """Return a row per distinct edge, with the time of its first use."""
        return self.events().filter("first").select("cascade_id", "source", "target", "time")

    def changes(self) -> pl.DataFrame:
        """Return the neighbours that each node gains at each step."""
        return self._frame(self.graphs().changes)

    def to_networkx(self, cascade_id: str, snapshot: int | None = None) -> nx.DiGraph[str]:
        """Return a cascade's observed graph, or one snapshot of it (from 0), with users as its nodes."""
        from cassubts.pipeline.shards.to_networkx import to_networkx

        row = self.row_of(cascade_id)
        graphs = self.graphs(np.array([row]), users=True)
        return to_networkx(graphs, self.protocol.sampling, snapshot)

    def row_of(self, cascade_id: str) -> int:
        row = self.cascades["cascade_id"].index_of(str(cascade_id))
        if row is None:
            raise InputError(f"{self.path} has no cascade {cascade_id!r}: its ids are in `cascades`.")
        return row

    @cached_property
    def _index(self) -> pl.DataFrame:
        return from_parquet(self._file("index"))

    def _file(self, kind: str, number: int = 0) -> Any:
        name = self.manifest["files"][kind][number]
        if name not in self._checked:
            self._checked[name] = self._store.checked(name)
        return self._checked[name]

    def _chosen(self, rows: Array | None) -> Array:
        return np.arange(len(self))[slice(None) if rows is None else rows]

    def _by_shard(self, rows: Array) -> Iterator[tuple[int, Array, Array]]:
        """Yield each shard that is needed, the places in `rows` of those that it holds, and their rows in it."""
        shard, inside = (self._index[name].to_numpy()[rows].astype(np.int64) for name in ("shard", "row"))
        order = np.lexsort((inside, shard))
        for places in np.split(order, np.flatnonzero(np.diff(shard[order])) + 1) if len(self) else ():
            yield int(shard[places[0]]) if len(places) else 0, places, inside[places]

    def _graphs(self, rows: Array, users: bool) -> Iterator[tuple[Array, Graphs]]:
        for number, places, inside in self._by_shard(rows):
            tables = from_tensors(self._file("graphs", number)) | from_tensors(self._file("snapshots", number))
            names = from_parquet(self._file("users", number))["user"] if users else None
            graphs = Graphs(tables["nodes"], tables["events"], tables["changes"], tables["snapshots"]["count"], names)
            yield places, graphs if np.array_equal(inside, np.arange(len(graphs))) else graphs.take(inside)

    def _tables(self, kind: str, rows: Array) -> Iterator[tuple[Array, Ragged]]:
        for number, places, inside in self._by_shard(rows):
            table = from_tensors(self._file(kind, number))[kind]
            yield places, table if np.array_equal(inside, np.arange(len(table))) else table.take(inside)

    def _count_later(self, rows: Array, ages: Array) -> Array:
        counts = np.zeros(ages.shape, np.int64)
        for places, later in self._tables("later", rows):
            counts[places] = count_before(later, np.arange(len(places)), ages[places])
        return counts

    def _require_window(self) -> None:
        if self.protocol.any_age:
            raise InputError(
                f"{self.path} was made with --window any, so it has no split and no stored graphs: "
                "use cascade-backtest, or prepare it with one window, such as --window 1h."
            )

    def _frame(self, table: Ragged, **leading: Array | pl.Series | None) -> pl.DataFrame:
        ids = self.cascades["cascade_id"].gather(table.owner)
        return pl.DataFrame({"cascade_id": ids, **leading, **table.columns})
