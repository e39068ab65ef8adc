import pytest
import torch
from torch.testing import assert_close

from cassubts.model.rivals.cascn import COLUMNS, scaled_laplacian


def dense_laplacian(adjacency):
    size, children = len(adjacency), adjacency.sum(1, keepdim=True)
    walk = 0.95 * torch.where(children > 0, adjacency / children, 1 / size).double() + 0.05 / size
    root = torch.linalg.matrix_power(walk, 500)[0].sqrt()
    laplacian = root.diag() @ (torch.eye(size) - walk) @ (1 / root).diag()
    return (laplacian - torch.eye(size)).float()


def test_the_laplacian_of_one_repost(prep, untrained):
    # P = [[0.025, 0.975], [0.5, 0.5]], so φ is in proportion to [1, 1.95].
    _, _, batch = untrained("cascn", prep(["1\tr\t1464750000\t2\tr:0 r/a:10\n"]))
    expected = -torch.tensor([[0.025, 0.975 / 1.95**0.5], [0.5 * 1.95**0.5, 0.5]])
    assert_close(scaled_laplacian(batch)(torch.eye(2)), expected)


@pytest.fixture
def twins(prep):
    """The leaves x and y have different parents, and the same φ."""
    return prep(["1\tr\t1464750000\t6\tr:0 r/a:10 r/b:20 r/c:30 r/a/x:1000 r/b/y:3000\n"])


@pytest.mark.parametrize(
    ("shards", "sizes", "order"), [("small", [6, 3], 1), ("small", [6, 3], 2), ("small", [6, 3], 3), ("twins", [5], 2)]
)
def test_it_equals_the_equations_on_dense_matrices(request, untrained, dense, shards, sizes, order):
    shards = request.getfixturevalue(shards)
    _, network, batch = untrained("cascn", shards, order=order, snapshots=4, width=3)
    assert batch["nodes"].sizes.tolist() == sizes
    for row, name in enumerate(shards.cascades["cascade_id"]):
        snapshots, _ = dense(shards, name, 4)
        laplacian, size = dense_laplacian(snapshots[-1]), len(snapshots[0])
        polynomials = [torch.eye(size), laplacian, 2 * laplacian @ laplacian - torch.eye(size)][:order]
        columns = torch.eye(COLUMNS)[[node.bit_length() for node in range(size)]]
        snapshots[:, 0, 0] = 1
        h, c, pooled = torch.zeros(size, 3), torch.zeros(size, 3), 0
        for adjacency, decay in zip(snapshots, network.decay, strict=True):
            x, gates = (adjacency @ columns).log1p(), network.gates.bias
            for polynomial, weight in zip(polynomials, network.gates.weight.T.chunk(order), strict=True):
                gates = gates + polynomial @ x @ weight[:COLUMNS] + polynomial @ h @ weight[COLUMNS:]
            i, f, o, g = gates.chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            pooled = pooled + decay * h.sum(0)
        assert_close(network(batch)[row], pooled.asinh(), atol=1e-4, rtol=1e-4)
