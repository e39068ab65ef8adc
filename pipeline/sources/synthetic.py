"""Simulated spread on a seeded Barabási-Albert network. A run trained on it forecasts path lines that count steps."""

from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.events import Capture, Events
from cassubts.pipeline.ragged import Ragged
from cassubts.pipeline.sources import paths
from cassubts.pipeline.sources.spread import independent_cascade, linear_threshold, spread
from cassubts.pipeline.stages.job import Job
from cassubts.pipeline.storage.encoding import from_tensors, to_tensors
from cassubts.pipeline.task.protocol import Protocol

EDGES_A_NODE = 1992 / 880
MOST_NODES, MOST_EDGES, MOST_CASCADES = 1_000_000, 10_000_000, 10_000_000
_BLOCK_REACH = 10_000_000  # a block's cascades times the network's edges, which bounds its work


def captures(job: Job) -> list[Capture]:
    if job.files:
        return paths.captures(job)
    protocol, stored = job.protocol, job.scratch / "network.safetensors"
    nodes, count = protocol.reader["nodes"], protocol.reader["cascades"]
    edges = round(nodes * EDGES_A_NODE) if protocol.reader["edges"] is None else protocol.reader["edges"]
    _check(protocol, edges)

    def blocks() -> list[range]:
        stored.write_bytes(to_tensors(network=neighbours(barabasi_albert(nodes, edges, protocol.seed))))
        size = max(100, _BLOCK_REACH // edges)
        return [range(start, min(start + size, count)) for start in range(0, count, size)]

    return [Capture("simulation", str(protocol.seed), blocks, partial(_read, protocol, stored), end=protocol.horizon)]


def barabasi_albert(nodes: int, edges: int, seed: int) -> nx.Graph[int]:
    """Return a network with about `edges` edges: each new node brings m or m + 1, mixed to give that total."""
    m = int((nodes - (nodes**2 - 4 * edges) ** 0.5) / 2 + 1e-9)  # a plain network has m * (nodes - m)
    fewer, more = m * (nodes - m), (m + 1) * (nodes - m - 1)
    return nx.dual_barabasi_albert_graph(nodes, m, m + 1, (more - edges) / (more - fewer), seed)


def neighbours(graph: nx.Graph[int]) -> Ragged:
    pairs = np.array(graph.edges)
    node, neighbour = np.unique(np.vstack([pairs, pairs[:, ::-1]]), axis=0).T
    return Ragged.group(node, len(graph), neighbour=neighbour)


def _read(protocol: Protocol, stored: Path, numbers: range) -> Events:
    network, reader = from_tensors(stored)["network"], protocol.reader
    models = {"ic": independent_cascade(reader["probability"]), "lt": linear_threshold(reader["threshold"])}
    chosen = list(models) if reader["spread"] == "both" else [reader["spread"]]
    cascades: list[pl.DataFrame] = []
    events: list[pl.DataFrame] = []
    for turn, name in enumerate(chosen):
        rng = np.random.default_rng([protocol.seed, numbers.start, turn])
        own = pl.Series(numbers[turn :: len(chosen)], dtype=pl.Int64)
        seeds = rng.integers(len(network), size=len(own))
        adoptions = spread(network, seeds, models[name], protocol.horizon, rng)
        events.append(adoptions.with_columns((pl.col("cascade") + sum(map(len, cascades))).cast(pl.UInt32)))
        cascades.append(pl.DataFrame({"cascade_id": f"{name}-" + own.cast(pl.String), "root": seeds}))
    return Events(
        pl.concat(cascades).with_columns(pl.col("root").cast(pl.String), posted=pl.lit(0, pl.Int64)),
        pl.concat(events),
        names=lambda events: events["user", "parent"].cast(pl.String),
    )


def _check(protocol: Protocol, edges: int) -> None:
    nodes = protocol.reader["nodes"]
    limits = {
        "nodes": (10, MOST_NODES),
        "edges": (nodes - 1, min(nodes**2 // 4 - 1, MOST_EDGES)),
        "cascades": (1, MOST_CASCADES),
        "probability": (0, 1),
        "threshold": (0.001, 1000),
    }
    for name, (least, most) in limits.items():
        value = edges if name == "edges" else protocol.reader[name]
        if not least <= value <= most:
            raise InputError(f"--{name} {value}: give a number from {least:,} to {most:,}.")
