"""Independent cascade and linear threshold spread (Kempe, Kleinberg and Tardos, 2003), for many cascades at once.

Both say how likely a node is to adopt once `now` of its neighbours have, given that it held out against `before`.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import Array, Ragged

Chance = Callable[[Array, Array, Array], Array]


def independent_cascade(probability: float) -> Chance:
    """Each new adopter has one try at each neighbour."""
    return lambda before, now, degree: 1 - (1 - probability) ** (now - before)


def linear_threshold(highest: float) -> Chance:
    """A node adopts once the share of its neighbours that have reaches its threshold, uniform from 0 to `highest`."""
    return lambda before, now, degree: (now - before) / (highest * degree - before)


def spread(network: Ragged, seeds: Array, chance: Chance, steps: int, rng: np.random.Generator) -> pl.DataFrame:
    """Return `cascade`, `time`, `parent` and `user` of each adoption before step `steps`. Seeds are their own parent.

    `network` lists each node's `neighbour`s. An adopter's parent is drawn from the neighbours who adopted in the
    step before. A pair of cascade and node is the one number `cascade * size + node`.
    """
    size = len(network)
    cascade, node = np.arange(len(seeds)), seeds
    rounds = [(cascade, np.zeros_like(cascade), node, node)]
    adopted, exposed = cascade * size + node, np.empty(0, np.int64)
    for step in range(1, steps):
        degree = network.sizes[node]
        reached = np.repeat(cascade, degree) * size + network["neighbour"][network.rows_of(node)]
        tries = rng.permutation(np.flatnonzero(~np.isin(reached, adopted)))
        if not len(tries):
            break
        pair, first, new = np.unique(reached[tries], return_index=True, return_counts=True)
        before = np.searchsorted(exposed, pair, "right") - np.searchsorted(exposed, pair, "left")
        adopts = rng.random(len(pair)) < chance(before, before + new, network.sizes[pair % size])
        parent = np.repeat(node, degree)[tries[first[adopts]]]
        cascade, node = np.divmod(pair[adopts], size)
        rounds.append((cascade, np.full_like(cascade, step), parent, node))
        adopted, exposed = np.append(adopted, pair[adopts]), np.append(exposed, reached[tries])
        exposed.sort()
    columns = dict(zip(("cascade", "time", "parent", "user"), np.hstack(rounds), strict=True))
    return pl.DataFrame(columns).sort("cascade", maintain_order=True)
