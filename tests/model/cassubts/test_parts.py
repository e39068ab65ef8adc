import math

import numpy as np
import torch

from cassubts.model.cassubts.layers import (
    BiGRU,
    ChannelGate,
    DegreeMaps,
    GraphAttention,
    Head,
    NodeAttention,
    snapshot_mean,
)
from cassubts.model.neural.batch import OnDevice
from cassubts.pipeline.ragged import Ragged, offsets_of


def snapshots(lengths, sizes=None):
    rows = np.arange(len(lengths))
    table = Ragged(offsets_of(np.array(lengths)), {"size": np.array(sizes or [1] * sum(lengths))})
    return OnDevice([(rows, {"snapshots": table})], torch.device("cpu")).batch(rows)["snapshots"]


def filled(module, value):
    for weight in module.parameters():
        torch.nn.init.constant_(weight, value)
    return module


def close(found, expected):
    torch.testing.assert_close(found, torch.as_tensor(expected, dtype=torch.float32))


def test_degree_maps_follow_the_nodes_own_features():
    x = filled(DegreeMaps(1), 0.5)(*torch.tensor([[0.0, 0.5], [0, 1], [0, 1], [3, 0]]))
    f = [math.tanh(0.5 * math.log(1 + degree) + 0.5) for degree in range(4)]
    close(x, [[0, 0, 1, f[0], f[3]], [0.5, math.log(2), 0, f[1], f[0]]])


def test_graph_attention_on_a_root_with_two_like_leaves():
    # With every weight 1, e_ij = LeakyReLU(x_i + x_j). The root is 1 and each leaf is -3.
    x, edges = torch.tensor([[1.0], [-3.0]]), torch.tensor([[0, 1, 0, 1], [0, 0, 1, 1]])
    h = filled(GraphAttention(1, 1, heads=2), 1)(x, torch.arange(2), edges, torch.tensor([1, 2, 1, 1]))
    own, across, leaf = math.exp(2), math.exp(-0.4), math.exp(-1.2)
    close(h, [[(own - 6 * across) / (own + 2 * across)], [(across - 3 * leaf) / (across + leaf)]])


def test_node_attention_is_a_softmax_with_limited_scores():
    weight = filled(NodeAttention(1), 1)(torch.tensor([[0.0], [1.5], [1e6], [-1e6]]))
    close(weight, [1, math.exp(3 * math.tanh(0.5)), math.exp(3), math.exp(-3)])


def test_snapshot_mean_weighs_nodes_and_leaves_an_empty_snapshot_at_zero():
    x, weight, snapshot = torch.tensor([[1.0], [5], [7]]), torch.tensor([3.0, 1, 2]), torch.tensor([0, 0, 2])
    close(snapshot_mean(x, torch.arange(3), weight, snapshot, snapshots([3], [4, 0, 2]), False), [[2], [0], [7]])


def test_a_cumulative_mean_takes_in_changes_and_starts_afresh_with_each_cascade():
    x, weight = torch.tensor([[1.0], [5], [5], [9], [4]]), torch.tensor([1.0, 1, -1, 1, 1])
    found = snapshot_mean(
        x, torch.arange(5), weight, torch.tensor([0, 0, 2, 2, 4]), snapshots([3, 2], [2, 2, 2, 0, 1]), True
    )
    close(found, [[3], [3], [5], [0], [4]])


def test_bigru_gives_each_cascade_what_it_gets_alone():
    torch.manual_seed(0)
    lengths = [3, 1, 9, 4, 2, 16]
    gru, x = BiGRU(2, 3), torch.randn(sum(lengths), 2)
    alone = [torch.cat([gru.onward(own)[0], gru.backward(own.flip(0))[0].flip(0)], 1) for own in x.split(lengths)]
    close(gru(x, snapshots(lengths)), torch.cat(alone))


def test_the_gate_sends_both_poolings_through_one_mlp():
    gate = filled(ChannelGate(1), 0.1)(torch.tensor([[1.0]]), torch.tensor([[3.0]]))
    mlp = [4 * 0.1 * (0.1 * pooled + 0.1) + 0.1 for pooled in (1, 3)]
    close(gate, [[1 / (1 + math.exp(-sum(mlp)))]])


def test_a_silent_head_gives_the_straight_line():
    line = {"shift": np.array([1.0]), "scale": np.array([0.5]), "slope": np.array([[3.0]])}
    close(filled(Head(2, 1, 0, line), 0)(torch.ones(1, 2), torch.tensor([[5.0]])), [[6]])
