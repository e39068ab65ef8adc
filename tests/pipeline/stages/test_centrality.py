import networkx as nx
import numpy as np
import pytest

from cassubts.pipeline.ragged import offsets_of
from cassubts.pipeline.stages.centrality import MEASURES, centrality


def random_edges(nodes, edges, seed):
    return np.random.default_rng(seed).integers(nodes, size=(2, edges))


@pytest.mark.parametrize(("nodes", "edges"), [(1, 0), (4, 0), (3, 40), (30, 25), (30, 200)])
def test_equals_networkx(nodes, edges):
    source, target = random_edges(nodes, edges, seed=edges)
    graph = nx.empty_graph(nodes, nx.DiGraph)
    graph.add_edges_from((one, other) for one, other in zip(source, target, strict=True) if one != other)
    found = centrality(source, target, np.array([0, nodes]))
    assert found["in"].tolist() == [graph.in_degree(node) for node in graph]
    assert found["out"].tolist() == [graph.out_degree(node) for node in graph]
    assert found["total"].tolist() == [graph.degree(node) for node in graph]
    assert found["mutual"].tolist() == [len(set(graph.pred[node]) & set(graph.succ[node])) for node in graph]
    assert found["pagerank"] == pytest.approx(list(nx.pagerank(graph, tol=1e-12, max_iter=500).values()), rel=1e-6)


def test_a_batch_gives_exactly_what_its_graphs_give_alone():
    sizes = np.array([5, 1, 40, 12])
    offsets = offsets_of(sizes)
    graphs = [random_edges(size, 2 * size, seed=size) for size in sizes]
    together = centrality(*np.hstack([edges + start for edges, start in zip(graphs, offsets, strict=False)]), offsets)
    alone = [centrality(*edges, np.array([0, size])) for edges, size in zip(graphs, sizes, strict=True)]
    for measure in MEASURES:
        assert together[measure].tolist() == np.concatenate([each[measure] for each in alone]).tolist()
