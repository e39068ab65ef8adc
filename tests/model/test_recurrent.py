import numpy as np
import torch
from torch.testing import assert_close

from cassubts.model.neural.recurrent import Levels, bigru_states, gru_states
from cassubts.pipeline.ragged import offsets_of


def assert_same_with_gradients(found, expected, inputs):
    assert_close(found, expected)
    pull = torch.randn_like(found)
    assert_close(torch.autograd.grad(found, inputs, pull), torch.autograd.grad(expected, inputs, pull))


def test_sequences_get_what_torchs_gru_gives_each_alone():
    torch.manual_seed(0)
    lengths = [3, 1, 9, 4, 3]
    gru, x = torch.nn.GRU(2, 3, bidirectional=True), torch.randn(sum(lengths), 2, requires_grad=True)
    ways = Levels.of_sequences(offsets_of(np.array(lengths)), x.device)
    found = bigru_states(gru.parameters(), x, ways)
    assert_same_with_gradients(found, torch.cat([gru(own)[0] for own in x.split(lengths)]), [x, *gru.parameters()])


def test_a_node_of_a_tree_continues_from_its_parent():
    torch.manual_seed(0)
    depth, parent = [0, 1, 2, 1, 0, 2, 1, 3], [0, 0, 1, 0, 4, 1, 4, 5]
    cell, x, states = torch.nn.GRUCell(2, 3), torch.randn(8, 2, requires_grad=True), []
    for row in range(8):
        states.append(cell(x[row], states[parent[row]] if depth[row] else None))
    found = gru_states(cell.parameters(), x, Levels.of_trees(torch.tensor(depth), torch.tensor(parent)))
    assert_same_with_gradients(found, torch.stack(states), [x, *cell.parameters()])
