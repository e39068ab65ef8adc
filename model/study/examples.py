"""The single cascades that the figures show, each chosen by a fixed rule."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cassubts.model.study.hindsight import whole_lives
from cassubts.model.study.trial import Lab, Trial
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards

MOST_NODES = 2000


@dataclass(frozen=True)
class Example:
    row: int
    cascade_id: str
    times: Array
    """Of every event up to the horizon."""
    peaks: Array
    """Their intervals."""
    forecast: Array | None = None
    """Total size at the window's end and at each horizon."""


def twins(lab: Lab) -> tuple[Example, Example] | None:
    """Return a cascade with a large burst after the window, and the nearest in observed size that has none."""
    late, observed = tallest_late_peak(lab), lab.shards.cascades["observed"].to_numpy()
    bursting, calm = np.flatnonzero(late > 0), np.flatnonzero(late == 0)
    if not len(bursting) or not len(calm):
        return None
    first = _at_rank(bursting, late[bursting] / observed[bursting], 0.95)
    return _example(lab, first), _example(lab, calm[np.abs(observed[calm] - observed[first]).argmin()])


def bursting(lab: Lab, trial: Trial) -> Example:
    """Return a test cascade that is small enough to draw, with three peaks if any has, and the lesser ones tall."""
    cascades, rows, peaks = lab.shards.cascades, trial.test, lab.hindsight.peaks.take(trial.test)
    growth = cascades["growth"].to_numpy()[rows]
    fits = cascades["observed"].to_numpy()[rows] + growth <= MOST_NODES
    lesser = peaks.total(peaks["height"]) - peaks.largest(peaks["height"])
    return _example(lab, rows[np.lexsort((growth, lesser, -np.abs(peaks.sizes - 3), fits))[-1]], trial)


def underrated(lab: Lab, trial: Trial, among: Array) -> Example | None:
    """Return, of the test cascades in the mask, one whose forecast fell shorter than three quarters of them."""
    chosen = among[trial.test]
    if not chosen.any():
        return None
    shortfall = (lab.hindsight.growth[-1, trial.test] - trial.predicted[-1])[chosen]
    return _example(lab, _at_rank(trial.test[chosen], shortfall, 0.75), trial)


def tallest_late_peak(lab: Lab) -> Array:
    """Return the height of each cascade's tallest peak after the window, or 0."""
    peaks = lab.hindsight.peaks
    return peaks.largest(peaks["height"] * (peaks["interval"] * lab.rule.interval >= lab.shards.protocol.window))


def _at_rank(rows: Array, values: Array, share: float) -> int:
    return int(rows[np.argsort(values, kind="stable")[int(share * len(rows))]])


def _example(lab: Lab, row: int, trial: Trial | None = None) -> Example:
    rows, cascade = np.array([row]), lab.shards.cascades.row(int(row), named=True)
    ((_, events),) = whole_lives(lab.shards, rows)
    forecast = cascade["observed"] + np.append(0, trial.predicted[:, trial.test == row]) if trial else None
    return Example(
        int(row), cascade["cascade_id"], events["time"], lab.hindsight.peaks.take(rows)["interval"], forecast
    )


@dataclass(frozen=True)
class Tree:
    """The first reposts of the first `MOST_NODES` users, in rings by depth. A parent comes before its children."""

    parent: Array
    time: Array
    place: Array
    """[nodes, 2]."""


def lay_out(shards: Shards, example: Example) -> Tree:
    graphs = shards.graphs(np.array([example.row]), users=True)
    assert graphs.users is not None
    nodes, users = graphs.nodes, graphs.users
    early = pl.DataFrame({"time": nodes["time"], "parent": users.gather(nodes["parent"]), "user": users})
    early = early[np.argsort(nodes["depth"][:MOST_NODES], kind="stable")]
    later = shards.later_edges(example.cascade_id).filter("counted").unique("user", keep="first", maintain_order=True)
    node_of, parent, time = {users[0]: 0}, [0], [0]
    for moment, source, user in early.rows() + later.select(early.columns).head(MOST_NODES).rows():
        if user not in node_of and len(parent) < MOST_NODES:
            parent.append(node_of.get(source, 0))
            time.append(moment)
            node_of[user] = len(node_of)
    return Tree(np.array(parent), np.array(time), _rings(parent))


def _rings(parent: list[int]) -> Array:
    """Give each leaf an equal angle, and each other node the middle of its leaves."""
    leaves, depth, start = np.zeros((3, len(parent)))
    for node in range(len(parent) - 1, 0, -1):
        leaves[node] = max(leaves[node], 1)
        leaves[parent[node]] += leaves[node]
    taken = np.zeros(len(parent))
    for node in range(1, len(parent)):
        above = parent[node]
        depth[node], start[node] = depth[above] + 1, start[above] + taken[above]
        taken[above] += leaves[node]
    angle = 2 * np.pi * (start + leaves / 2) / max(leaves[0], 1)
    stagger = np.where(depth > 0, start * 0.618 % 1 - 0.5, 0)  # so that a crowded ring is a band and not a line
    radius = np.log1p(np.minimum(depth, 4) + np.log1p(np.maximum(depth - 4, 0)) + 0.55 * stagger)
    return np.column_stack([radius * np.sin(angle), radius * np.cos(angle)])
