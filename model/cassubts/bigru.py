"""The time branch's second step."""

import torch
from torch import Tensor, nn

from cassubts.model.neural.batch import RaggedTensors


class BiGRU(nn.Module):
    """A GRU over each cascade's snapshots in either direction (eq. 22-24).

        h_p = [GRU(x_p, h_(p-1)) ‖ GRU(x_p, h_(p+1))]

    Cascades run together with those of like length, within a factor of two, so the cost is linear in the snapshots
    even when one cascade has far more than the rest. torch's packed sequences cost the square on a CPU.

    Shapes: [snapshots, inputs] -> [snapshots, 2 hidden].
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.onward, self.backward = nn.GRU(inputs, hidden), nn.GRU(inputs, hidden)

    def forward(self, x: Tensor, snapshots: RaggedTensors) -> Tensor:
        like, onward, backward = snapshots.sizes.log2().ceil(), [], []
        for length in like.unique():
            start, size = snapshots.offsets[:-1][like == length], snapshots.sizes[like == length]
            step = torch.arange(int(size.max()), device=x.device).unsqueeze(1)
            onward.append(torch.where(step < size, start + step, len(x)))
            backward.append(torch.where(step < size, start + size - 1 - step, len(x)))
        x = torch.cat([x, torch.zeros_like(x[:1])])
        return torch.cat([_along(self.onward, x, onward), _along(self.backward, x, backward)], 1)


def _along(gru: nn.GRU, x: Tensor, paths: list[Tensor]) -> Tensor:
    """Run down each column of each [steps, cascades] table of rows of `x`, and return the state at each row.

    The last row of `x` is a blank that follows the shorter cascades. Its states are dropped.
    """
    rows = torch.cat([path.flatten() for path in paths])
    inputs = x.index_select(0, rows).split([path.numel() for path in paths])
    states = [gru(each.view(*path.shape, -1))[0].flatten(0, 1) for each, path in zip(inputs, paths, strict=True)]
    place = rows.new_empty(len(x)).scatter_(0, rows, torch.arange(len(rows), device=x.device))
    return torch.cat(states).index_select(0, place[:-1])
