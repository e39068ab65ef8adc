"""Events to graphs: nodes, distinct edges, degrees and depth, for a whole block at a time.

Inside this module and `snapshots`, a node's number is its row among all the nodes of the block.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from cassubts.pipeline.ragged import MADE_UP_ROOT, NOBODY, Array, Ragged, run_starts

_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class Edges(NamedTuple):
    """A row an event, sorted by cascade, time, source and target."""

    cascade: Array
    time: Array
    source: Array
    target: Array
    counted: Array
    first: Array


def build_graphs(roots: pl.Series, rows: pl.DataFrame) -> tuple[Ragged, Edges, pl.Series]:
    """Return the nodes, the events and each node's user.

    `rows` has `cascade` (a position in `roots`), `time`, `parent`, `user` and `counted`.
    """
    cascade, time = rows["cascade"].to_numpy().astype(np.int64), rows["time"].to_numpy()
    if roots.has_nulls() or rows["user"].has_nulls():
        roots, rows = _name_nobodies(roots, rows)
    nodes, users, source, target = _number_nodes(roots, rows, cascade, time)
    counted = rows["counted"].to_numpy()
    size = len(users)

    order = order_by(cascade * (time.max(initial=0) + 1) + time, (source * size + target) * 2 + ~counted)
    cascade, time, source, target, counted = (column[order] for column in (cascade, time, source, target, counted))
    first = first_uses(source, target)
    parent, depth = _tree(nodes, source[first & counted], target[first & counted])
    columns = {
        "time": nodes["time"],
        "parent": parent - nodes.offsets[nodes.owner],
        "depth": depth,
        "in_degree": np.bincount(target[first], minlength=size),
        "out_degree": np.bincount(source[first], minlength=size),
    }
    return Ragged(nodes.offsets, columns), Edges(cascade, time, source, target, counted, first), users


def _name_nobodies(roots: pl.Series, rows: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame]:
    """Give each event by nobody a name of its own, whatever the order of the rows. A post's is its root's."""
    nobody = rows["user"].is_null().arg_true()
    copy = pl.int_range(pl.len()).over("cascade", "time", "parent")
    names = rows[nobody].select(pl.concat_str(pl.lit(NOBODY), "time", copy, "parent", separator=" ", ignore_nulls=True))
    users = rows["user"].cast(pl.String).scatter(nobody, names.to_series())
    return roots.cast(pl.String).fill_null(f"{NOBODY} 0 0"), rows.with_columns(user=users)


def order_by(key: Array, tie_break: Array | pl.Series) -> Array:
    """Return the order of rows by `key` and then by `tie_break`, which is compared only where keys are equal."""
    bits = len(key).bit_length()
    if key.dtype == np.int64 and 0 <= key.min(initial=0) <= key.max(initial=0) < 1 << (63 - bits):
        order = np.sort(key << bits | np.arange(len(key))) & ((1 << bits) - 1)  # three times as fast as argsort
    else:
        order = np.argsort(key)
    starts = run_starts(key[order])
    tied = np.flatnonzero(~(starts & np.append(starts[1:], True)))
    rows = order[tied]
    if isinstance(tie_break, pl.Series):
        ties = pl.DataFrame({"key": key[rows], "text": tie_break.gather(rows), "row": rows})
        order[tied] = ties.sort("key", "text", multithreaded=False)["row"].to_numpy()
    else:
        order[tied] = rows[np.lexsort((tie_break[rows], key[rows]))]
    return order


def first_uses(source: Array, target: Array, step: Array | None = None) -> Array:
    """Return a mask of the first row of each edge, or of each edge in each step. Self-reposts are not edges."""
    first = source != target
    rows = np.flatnonzero(first & (np.bincount(target)[target] > 1))  # few nodes are reached twice
    keys = [column[rows] for column in (source, target, step) if column is not None]
    order = np.lexsort(keys)
    first[rows[order]] = run_starts(*(key[order] for key in keys))
    return first


def _number_nodes(
    roots: pl.Series, rows: pl.DataFrame, cascade: Array, time: Array
) -> tuple[Ragged, pl.Series, Array, Array]:
    """Give each user of each cascade a node: the root first, the rest by first mention and then by id."""
    named = np.flatnonzero((rows["parent"] != roots.gather(cascade)).fill_null(False).to_numpy())
    names = pl.concat([roots, rows["user"], rows["parent"].gather(named)], rechunk=True)
    owner = np.concatenate([np.arange(len(roots)), cascade, cascade[named]])
    moment = np.concatenate([np.full(len(roots), -1), time, time[named]]) + 1

    # Two users share a 64-bit key in about one block in ten billion.
    key = names.hash().to_numpy() + owner.astype(np.uint64) * _SPREAD
    by_key = np.argsort(key)
    starts = run_starts(key[by_key])
    mention = by_key[starts]
    group = np.empty_like(by_key)
    group[by_key] = np.cumsum(starts) - 1
    earliest = moment[mention]
    np.minimum.at(earliest, group, moment)

    order = order_by(owner[mention] * (earliest.max() + 1) + earliest, names.gather(mention))
    node = np.empty_like(order)
    node[order] = np.arange(len(order))
    node = node[group]
    mention = mention[order]

    source = node[cascade]
    source[named] = node[len(roots) + len(rows) :]
    nodes = Ragged.group(owner[mention], len(roots), time=np.maximum(earliest[order] - 1, 0))
    users = names.gather(mention).rename("user")
    if (made_up := users.str.starts_with(NOBODY) | (users == MADE_UP_ROOT)).any():
        users = users.set(made_up, None)
    return nodes, users, source, node[len(roots) : len(roots) + len(rows)]


def _tree(nodes: Ragged, source: Array, target: Array) -> tuple[Array, Array]:
    """Return each node's parent, the source of its first edge, and its depth.

    A node with no edge into it hangs off the root, and so do nodes that are their own ancestors. Each round of
    pointer jumping doubles the reach, so a chain of 5,000 takes 13 rounds.
    """
    root = nodes.offsets[nodes.owner]
    edge = np.full(len(root), len(source))
    np.minimum.at(edge, target, np.arange(len(source)))
    below_root = np.arange(len(root)) != root
    parent: Array = np.where(below_root & (edge < len(source)), np.append(source, 0)[edge], root)
    while True:
        above, depth = parent.copy(), below_root.astype(np.int64)
        climbing = np.flatnonzero(above != root)
        for _ in range(int(nodes.sizes.max(initial=0)).bit_length()):
            depth[climbing] += depth[above[climbing]]
            above[climbing] = above[above[climbing]]
            climbing = climbing[above[climbing] != root[climbing]]
        if not len(climbing):
            return parent, depth
        looped = above[climbing]
        parent[looped] = root[looped]
