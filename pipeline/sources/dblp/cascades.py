"""A group of papers to their cascades: who cites each, and which of those citers cite one another."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from cassubts.pipeline.events import Events
from cassubts.pipeline.ragged import Array, Ragged, cuts
from cassubts.pipeline.sources.dblp.network import Network, pair
from cassubts.pipeline.stages.job import Cutoff
from cassubts.pipeline.storage.encoding import from_parquet
from cassubts.pipeline.task.protocol import Protocol

SILENT_YEARS, _ALL_YEARS = 3, 10_000
_TRIES = 1 << 18  # pairs of papers tried at a time, few enough to stay in the processor's cache


class Group(NamedTuple):
    """A block: the saved network, and a table of roots with `paper` and the columns that their cascades get."""

    network: Path
    roots: Path


def read(protocol: Protocol, cutoff: Cutoff, group: Group) -> Events:
    network, roots = Network.open(group.network), from_parquet(group.roots)
    root = roots["paper"].to_numpy()
    posted = network.year[root].astype(np.int64)
    citers = network.citers.take(root)
    citers.columns["age"] = network.year[citers["paper"]] - posted[citers.owner]
    span, links_span = (_ALL_YEARS if age is None else age for age in (cutoff.age, cutoff.links_age))
    citers = citers.where(citers["age"] < span)

    starts = citers.offsets[:-1]
    events = pl.DataFrame(
        {
            "cascade": np.repeat(np.arange(len(root), dtype=np.uint32), citers.sizes + 1),
            "time": np.insert(citers["age"], starts, 0),
            "user": network.names(np.insert(citers["paper"], starts, root)),
        }
    )
    names = network.names(root)
    watched = {"window": protocol.window, "horizon": min(protocol.horizon, span), "off": 0}[protocol.reader["silence"]]
    silent = _silent(citers, 0 if protocol.any_age else watched)
    cascades = roots.drop("paper").with_columns(
        cascade_id=names, root=names, posted=posted, excluded=pl.when(pl.Series(silent)).then(pl.lit("silent"))
    )

    linked = np.flatnonzero(citers["age"] < links_span)
    event = linked + citers.owner[linked] + 1
    inner = Ragged.group(citers.owner[linked], len(root), paper=citers["paper"][linked])
    citing, cited = (events[event[rows]] for rows in _links(network.references, inner))
    both_exist = pl.max_horizontal("time", cited["time"])
    links = citing.with_columns(time=both_exist, parent=cited["user"])
    return Events(cascades, events.with_columns(parent=pl.lit(None, pl.String)), links=links)


def _silent(citers: Ragged, span: int) -> Array:
    """Tell which papers have three years in a row with no citation among their first `span`."""
    age = np.minimum(citers["age"], span)
    before, after = np.insert(age, citers.offsets[:-1], -1), np.insert(age, citers.offsets[1:], span)
    return np.maximum.reduceat(after - before, citers.offsets[:-1] + np.arange(len(citers))) > SILENT_YEARS


def _links(references: Ragged, citers: Ragged) -> tuple[Array, Array]:
    """Return the pairs of rows in one cascade of which the first cites the second.

    A citer tries either its references against the cascade or the cascade against its references, so neither a
    paper with a great many citers nor one with a great many references costs by the square.
    """
    paper, cascade = citers["paper"], citers.owner
    members = pair(cascade, paper)
    many, peers = references.offsets[paper + 1] - references.offsets[paper], citers.sizes[cascade]
    citing, cited = [], []

    rows = np.flatnonzero(many <= 8 * peers)
    for part in np.split(rows, cuts(many[rows], _TRIES)):
        tried = references.take(paper[part])
        found, place = _find(members, pair(cascade[part][tried.owner], tried["paper"]))
        citing.append(part[tried.owner[found]])
        cited.append(place)

    rows = np.flatnonzero(many > 8 * peers)
    surveys = np.unique(paper[rows])
    lists = references.take(surveys)
    citations = pair(surveys[lists.owner], lists["paper"])
    for part in np.split(rows, cuts(peers[rows], _TRIES)):
        citer, peer = np.repeat(part, peers[part]), citers.rows_of(cascade[part])
        found, _ = _find(citations, pair(paper[citer], paper[peer]))
        citing.append(citer[found])
        cited.append(peer[found])
    return np.concatenate(citing), np.concatenate(cited)


def _find(rising: Array, wanted: Array) -> tuple[Array, Array]:
    """Return which of `wanted` are in `rising`, and where."""
    place = np.searchsorted(rising, wanted)
    found = np.flatnonzero(rising.take(place, mode="clip") == wanted)
    return found, place[found]
