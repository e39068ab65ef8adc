import math

import numpy as np
import torch
from torch.testing import assert_close

from cassubts.model.neural.batch import RaggedTensors
from cassubts.model.rivals.casseqgcn import route


def test_routing_leans_towards_the_votes_that_agree():
    # Two nodes vote [1, 0] and one votes [0, 1]. If v = [s, 1 − s], their cosines are s / |v| and (1 − s) / |v|.
    share = 2 / 3
    for _ in range(2):
        share = 2 / (2 + math.exp((1 - 2 * share) / math.hypot(share, 1 - share)))
    nodes = RaggedTensors(
        torch.tensor([0, 2]), torch.tensor([0, 0]), {"copies": torch.tensor([2, 1])}, np.array([0, 2])
    )
    assert share > 0.75
    assert_close(route(torch.eye(2)[:, None], nodes), torch.tensor([[[share, 1 - share]]]))


def test_it_equals_the_equations_on_dense_matrices(small, untrained, dense):
    _, network, batch = untrained("casseqgcn", small, snapshots=4, width=6)
    assert batch["nodes"].sizes.tolist() == [7, 3]
    for row, name in enumerate("12"):
        snapshots, times = dense(small, name, 4)
        graph = snapshots[-1]
        looped = (graph + graph.T + torch.eye(len(graph))).clamp(max=1)
        scale = looped.sum(1).rsqrt().diag()
        propagation, sequence = scale @ looped @ scale, []
        for end in (900, 1800, 2700, 3600):
            x = torch.stack([(times < end).float(), graph.sum(0), graph.sum(1)], 1)
            h = network.first((propagation @ x).log1p()).relu()
            u, b = network.vote(network.second(propagation @ h).relu()), torch.zeros(len(graph))
            for _ in range(3):
                v = b.softmax(0) @ u
                b = torch.cosine_similarity(u, v[None])
            sequence.append(v)
        assert_close(network(batch)[row], network.lstm(torch.stack(sequence))[0][-1])
