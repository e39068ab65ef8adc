"""Graphs, degrees and snapshots against a plain networkx construction."""

import math
from collections import Counter

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cassubts.pipeline.errors import InputError

WINDOW = 80
USERS = st.sampled_from(["r", "a", "b", "c", "d", "e", "10", "9"])
ENTRIES = st.lists(st.tuples(st.lists(USERS, max_size=3), st.integers(0, 100)), max_size=25)


def line(number, entries):
    text = ["r:0", *("/".join(["r", *path]) + f":{time}" for path, time in entries)]
    return f"{number}\tr\t{1000 + number}\t{len(text)}\t{' '.join(text)}\n"


def reposts(entries):
    return [(["r", *path][-2], path[-1], time) for path, time in entries if path and time < WINDOW]


def plain_graph(rows):
    return nx.DiGraph((source, target) for source, target, _ in rows if source != target)


def plain_nodes(rows):
    first = {"r": 0}
    for source, target, time in sorted(rows, key=lambda row: row[2]):
        first.setdefault(source, time)
        first.setdefault(target, time)
    return sorted(first.items(), key=lambda item: (item[0] != "r", item[1], item[0]))


def plain_snapshots(rows, sampling):
    if sampling == "count":
        users = [user for user, _ in plain_nodes(rows)]
        groups = [users[: 3 * (k + 1)] for k in range(math.ceil(len(users) / 3))]
        return [plain_graph(row for row in rows if {row[0], row[1]} <= set(group)) for group in groups]
    start = 10 if sampling == "window" else 0
    return [plain_graph(row for row in rows if start * k <= row[2] < 10 * (k + 1)) for k in range(8)]


@pytest.mark.parametrize("sampling", ["window", "cumulative", "count"])
@settings(max_examples=20)
@given(cascades=st.lists(ENTRIES, min_size=1, max_size=4))
def test_graphs_degrees_and_snapshots_equal_networkx(prep, sampling, cascades):
    step = "3" if sampling == "count" else None
    shards = prep(
        map(line, range(len(cascades)), cascades, strict=True),
        window="80s",
        horizon="95s",
        sampling=sampling,
        step=step,
    )
    all_nodes, all_changes = shards.nodes(), shards.changes()
    for number, entries in enumerate(cascades):
        rows, nodes = reposts(entries), all_nodes.filter(cascade_id=str(number))
        graph = plain_graph(rows)
        graph.add_nodes_from(nodes["user"])
        assert nodes.select("user", "time").rows() == plain_nodes(rows)
        assert set(shards.to_networkx(number).edges) == set(graph.edges)
        assert nodes["in_degree"].to_list() == [graph.in_degree(user) for user in nodes["user"]]
        assert nodes["out_degree"].to_list() == [graph.out_degree(user) for user in nodes["user"]]
        tree = nx.DiGraph(nodes.select("parent", "node").rows())
        assert dict(enumerate(nodes["depth"])) == nx.shortest_path_length(tree, 0)
        assert shards.later([number])["time"].tolist() == sorted(time for _, time in entries if WINDOW <= time < 95)

        snapshots, changes = plain_snapshots(rows, sampling), all_changes.filter(cascade_id=str(number))
        assert shards.graphs([number]).snapshots[0] == len(snapshots)
        for k, snapshot in enumerate(snapshots):
            into, out = Counter(), Counter()
            for change in changes.iter_rows(named=True):
                if change["step"] == k or (change["step"] < k and sampling != "window"):
                    into[nodes["user"][change["node"]]] += change["in_degree"]
                    out[nodes["user"][change["node"]]] += change["out_degree"]
            assert (dict(into), dict(out)) == (dict(snapshot.in_degree), dict(snapshot.out_degree))
        k = len(snapshots) // 2
        assert set(shards.to_networkx(number, k).edges) == set(snapshots[k].edges)


@pytest.mark.parametrize(
    ("entries", "observed", "edges", "depths"),
    [
        pytest.param("r/b:9 r:0 r/a:5", 3, "ra rb", {"a": 1, "b": 1}, id="out of time order"),
        pytest.param("r:0 r/a:5 r/a:7", 3, "ra", {"a": 1}, id="repeat user"),
        pytest.param("r:0 r/a:5 r/a:5", 3, "ra", {"a": 1}, id="exact duplicate"),
        pytest.param("r:0 r/a:5 r/a/a:6 r/r:7", 4, "ra", {"a": 1}, id="self-repost"),
        pytest.param("r:0 r/a:5 r/a/b:6 r/a/b/a:7", 4, "ra ab ba", {"a": 1, "b": 2}, id="revisited user"),
        pytest.param("r:0 r/a/b:5 r/a/b/a:6", 3, "ab ba", {"a": 1, "b": 1}, id="loop with no way in"),
        pytest.param("r:0 r/a/b:5", 2, "ab", {"a": 1, "b": 2}, id="parent with no entry"),
        pytest.param("r:0 r/a:9 r/a/b:5", 3, "ra ab", {"a": 1, "b": 2}, id="child before parent"),
        pytest.param("r:0 r/a:9000 r/a/b:5", 2, "ab", {"a": 1, "b": 2}, id="parent after the window"),
        pytest.param("r:0", 1, "", {}, id="only a root"),
    ],
)
def test_oddities(prep, entries, observed, edges, depths):
    shards = prep(f"1\tr\t1000\t{entries.count(':')}\t{entries}")
    graph = shards.to_networkx("1")
    assert shards.cascades["observed"].item() == observed
    assert set(graph.edges) == {tuple(edge) for edge in edges.split()}
    assert dict(graph.nodes("depth")) == {"r": 0, **depths}


def test_too_many_snapshots_by_count_are_refused(prep):
    star = " ".join(f"r/{user}:5" for user in range(100_000))
    with pytest.raises(InputError, match=r"100,001 nodes .* larger --step"):
        prep(f"1\tr\t1000\t1\t{star}", sampling="count", step="1")


def test_a_long_chain_gets_its_depths(prep):
    entries = ["0:0", *(f"{user}/{user + 1}:{user}" for user in range(5000))]
    shards = prep(f"1\t0\t1000\t5001\t{' '.join(entries)}", window="2h")
    assert shards.nodes()["depth"].to_list() == list(range(5001))
