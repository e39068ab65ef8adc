"""Who took part in each cascade inside the window, and in which role, as sparse matrices.

Posters and reposters are never matched with each other: that a citer heads a training cascade of its own says
that it was cited later, which may be after the window of the paper that it cites.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from cassubts.pipeline.ragged import Array, Graphs
from cassubts.pipeline.task.protocol import Protocol

Incidence = dict[str, csr_array]
"""For each role, [cascades, known ids]. A row has length 1 before its unknown ids are left out."""

Vocabulary = dict[str, pl.DataFrame]
"""For each group of roles, the sorted `id`s that the training cascades have."""


class Mentions(NamedTuple):
    """The ids of one group, by cascade, with their weight in each of its roles."""

    owner: Array
    ids: pl.Series
    weights: dict[str, Array]


def mentions(graphs: Graphs, posted: Array, protocol: Protocol) -> dict[str, Mentions]:
    """The `period` of the post counts as one more user: cascades of the same day share its news."""
    nodes, users = graphs.nodes, graphs.users
    assert users is not None
    place = np.arange(len(users)) - nodes.offsets[nodes.owner]
    named, equal = users.is_not_null().to_numpy(), np.ones(len(users))

    def among(chosen: Array, **weights: Array) -> Mentions:
        kept = np.flatnonzero(chosen & named)
        return Mentions(nodes.owner[kept], users.gather(kept), {role: each[kept] for role, each in weights.items()})

    lateness = (nodes["time"] + 0.5) / protocol.window
    periods = pl.Series(posted // protocol.horizon).cast(pl.String)
    return {
        "posters": among(place == 0, poster=equal),
        "reposters": among(place > 0, reposter=equal, early=(1 + place) ** -0.5, late=lateness**2),
        "hubs": among((place > 0) & (nodes["out_degree"] > 0), hub=np.sqrt(nodes["out_degree"])),
        "periods": Mentions(np.arange(len(graphs)), periods, {"period": np.ones(len(graphs))}),
    }


def vocabulary_of(parts: Iterable[dict[str, Mentions]]) -> Vocabulary:
    found: dict[str, list[pl.Series]] = {}
    for part in parts:
        for group, each in part.items():
            found.setdefault(group, []).append(each.ids.unique())
    return {group: pl.concat(ids).unique().sort().to_frame("id") for group, ids in found.items()}


def incidence_of(found: dict[str, Mentions], vocabulary: Vocabulary, cascades: int) -> Incidence:
    matrices = {}
    for group, (owner, ids, weights) in found.items():
        known = vocabulary[group]["id"]
        if known.is_empty():
            continue
        column = np.minimum(known.search_sorted(ids).to_numpy(), len(known) - 1).astype(np.int32)
        kept = (known.gather(column) == ids).to_numpy()
        offsets = np.searchsorted(owner[kept], np.arange(cascades + 1)).astype(np.int32)
        for role, weight in weights.items():
            unit = weight / np.sqrt(np.bincount(owner, weight**2, cascades))[owner]
            matrices[role] = csr_array((unit[kept], column[kept], offsets), shape=(cascades, len(known)))
    return matrices
