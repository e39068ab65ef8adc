"""Paths of users as a tree in which equal beginnings are one branch, so that a GRU runs over each only once."""

from collections.abc import Iterable

import numpy as np
from torch import Tensor, nn

from cassubts.model.neural.batch import RaggedTensors
from cassubts.model.neural.layers import weighted_sum
from cassubts.model.neural.recurrent import Levels, states_by_level
from cassubts.pipeline.ragged import Array, Ragged, distinct


def merge_paths(cascades: int, owner: Array, user: Array, level: Array, parent: Array) -> tuple[Ragged, Array]:
    """Return each cascade's distinct paths, with their last `user`, `level` and `parent`, and the path of each row.

    A row is its parent's path and one more user. At level 0 it has no parent, and `parent` may be any row.
    """
    sequence = np.zeros(len(user), np.int64)  # within a level, equal for equal runs of users
    for depth in range(level.max(initial=0) + 1):
        rows = np.flatnonzero(level == depth)
        sequence[rows] = distinct(user[rows], sequence[parent[rows]])[1]
    example, path = distinct(owner, level, sequence)
    path -= np.searchsorted(owner[example], np.arange(cascades))[owner]
    columns = {"user": user[example], "level": level[example], "parent": path[parent[example]]}
    return Ragged.group(owner[example], cascades, **columns), path


def pool_paths(
    gru: Iterable[Tensor], embedding: nn.Module, paths: RaggedTensors, path: Tensor, weight: Tensor
) -> Tensor:
    """Return each cascade's Σ weight · the GRU's last state on that path. `path` holds rows of `paths`."""
    tree = Levels.of_trees(paths["level"], paths.pointing("parent", paths))
    states = states_by_level(gru, embedding(paths["user"].index_select(0, tree.rows)), tree)
    weight = weight.new_zeros(len(paths)).index_add_(0, tree.places.index_select(0, path), weight)
    return weighted_sum(states, weight, paths.owner.index_select(0, tree.rows), len(paths.sizes))
