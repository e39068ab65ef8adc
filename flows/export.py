"""The cohort, split and labels of some shards, in the files that other programs read. See docs/export.md."""

import pickle
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from cassubts.model.report.folder import write_out
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.storage.encoding import to_parquet
from cassubts.pipeline.task.split import SPLITS

COMMAND = "cascade-export"
_PLAIN_ID = r"^[0-9A-Za-z_][0-9A-Za-z_.-]*$"


def export(shards: str | Path | Shards, format: str, out: str | Path) -> list[Path]:
    """Do what `cascade-export` does, and return the files that it wrote."""
    if format not in _FORMATS:
        raise InputError(f"--format {format}: choose from {', '.join(_FORMATS)}.")
    cohort = _Cohort(shards if isinstance(shards, Shards) else Shards(shards))
    files = _FORMATS[format](cohort)
    files["cascades.parquet"] = bytes(to_parquet(cohort.cascades.select("id", "cascade_id", "split", "growth")))
    files["users.parquet"] = bytes(to_parquet(cohort.users))
    write_out(Path(out), COMMAND, files)
    return [Path(out, name) for name in files]


class _Cohort:
    """The shards with ids that every program takes: users are numbered, and so are cascades unless their ids are plain.

    events: a row for each event inside the window, by cascade and time: `row`, `time`, `src` and `dst`, and the
            `node` of `src` among all nodes.
    """

    def __init__(self, shards: Shards) -> None:
        self.shards, graphs = shards, shards.graphs(users=True)
        assert graphs.users is not None
        self.nodes, ids, nobody = graphs.nodes, shards.cascades["cascade_id"], graphs.users.is_null()
        self.users = graphs.users.drop_nulls().unique().sort().to_frame("user").with_row_index("id")
        self.number = self.users["user"].search_sorted(graphs.users).to_numpy(writable=True)
        self.number[nobody.to_numpy()] = len(self.users) + np.arange(graphs.users.null_count())
        self.cascades = shards.cascades.with_columns(
            id=ids if ids.str.contains(_PLAIN_ID).all() else pl.int_range(len(ids)).cast(pl.String),
            root=self.number[self.nodes.offsets[:-1]],
        )
        events = graphs.events.where(graphs.events["counted"])
        source, target = (events[end] + self.nodes.offsets[events.owner] for end in ("source", "target"))
        self.events = pl.DataFrame(
            {"row": events.owner, "time": events["time"], "src": self.number[source], "dst": self.number[target]}
        ).with_columns(node=source, post=target == self.nodes.offsets[events.owner])

    def paths(self) -> pl.Series:
        """Return each cascade's events as `u1,u2:time`, with tabs between. A path follows the first reposts."""
        parent: Array = self.nodes["parent"] + self.nodes.offsets[self.nodes.owner]
        paths, depth = pl.Series(self.number).cast(pl.String), self.nodes["depth"]
        order = np.argsort(depth, kind="stable")
        for level in np.split(order, np.flatnonzero(np.diff(depth[order])) + 1)[1:]:
            paths = paths.scatter(level, paths.gather(parent[level]) + "," + paths.gather(level))
        above, is_post = pl.lit(paths).gather("node"), pl.col("post") & (pl.col("src") == pl.col("dst"))
        path = pl.when(is_post).then(above).otherwise(pl.format("{},{}", above, "dst"))
        return self.joined(self.events.select("row", text=pl.format("{}:{}", path, "time")), "\t")

    def joined(self, texts: pl.DataFrame, separator: str) -> pl.Series:
        lines = texts.group_by("row").agg(pl.col("text").str.join(separator))
        return pl.repeat("", len(self.cascades), eager=True).scatter(lines["row"], lines["text"])

    def by_split(self, name: str, *fields: str | pl.Series) -> dict[str, bytes]:
        lines = self.cascades.select("split", line=pl.concat_str(*fields, separator="\t") + "\n")
        return {name.format(part): lines.filter(split=part)["line"].str.join().item().encode() for part in SPLITS}


def _casflow(cohort: _Cohort) -> dict[str, bytes]:
    import networkx as nx

    graph: nx.Graph[str] = nx.Graph()
    graph.add_nodes_from(pl.Series(cohort.number).unique().sort().cast(pl.String))
    edges = cohort.events.filter(pl.col("src") != pl.col("dst")).select("src", "dst").unique().sort(pl.all())
    graph.add_edges_from(edges.cast(pl.String).iter_rows())
    return cohort.by_split("{}.txt", "id", cohort.paths(), "growth") | {"global_graph.pkl": pickle.dumps(graph)}


def _deephawkes(cohort: _Cohort) -> dict[str, bytes]:
    edges = cohort.events.filter(pl.col("src") != pl.col("dst")).unique(["row", "src", "dst"], maintain_order=True)
    listed = cohort.joined(edges.select("row", text=pl.format("{}:{}:1", "src", "dst")), " ")
    graphs = cohort.by_split("cascade_{}.txt", "id", "root", "posted", "observed", listed, "growth")
    return graphs | cohort.by_split("shortestpath_{}.txt", "id", cohort.paths())


def _ctcp(cohort: _Cohort) -> dict[str, bytes]:
    """CTCP only counts the events after the window, so those name the poster. It splits by shuffling the metadata's
    rows with seed 0, so they are put in the order that this shuffle turns into train, val and test."""
    cascades, later = cohort.cascades, cohort.shards.later()
    root = cascades["root"].gather(later.owner)
    events = pl.concat(
        [
            cohort.events.select("row", "time", "src", "dst"),
            pl.DataFrame({"row": later.owner, "time": later["time"], "src": root, "dst": root}),
        ]
    )
    events = events.sort("row", "time", maintain_order=True).with_row_index("id")
    events = events.select("id", "src", "dst", cas=pl.lit(cascades["id"]).gather("row"), time="time")
    in_turn = cascades.sort(pl.col("split").cast(pl.Enum(SPLITS)), maintain_order=True)
    metadata = in_turn[np.argsort(np.random.default_rng(0).permutation(len(cascades)))]
    metadata = metadata.select(casid="id", pub_time="posted", split="split")
    return {"cassubts.csv": events.write_csv().encode(), "cassubts_metadata.csv": metadata.write_csv().encode()}


_FORMATS: dict[str, Callable[[_Cohort], dict[str, bytes]]] = {
    "casflow": _casflow,
    "ctcp": _ctcp,
    "deephawkes": _deephawkes,
}
