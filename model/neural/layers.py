"""The layers that several networks have in common."""

import torch
from torch import Tensor, nn

from cassubts.pipeline.ragged import Array


class Standardise(nn.Module):
    """Applies what `ridge.fit_scale` found. That is not among the weights, so the model must keep it in `fitted`."""

    def __init__(self, fitted: dict[str, Array]) -> None:
        super().__init__()
        for name in ("shift", "scale"):
            self.register_buffer(name, torch.tensor(fitted[name], dtype=torch.float32), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.get_buffer("shift")) * self.get_buffer("scale")


def perceptron(inputs: int, width: int, outputs: int) -> nn.Module:
    """Two hidden layers, the second half as wide as the first."""
    half = max(width // 2, 1)
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, half), nn.ReLU(), nn.Linear(half, outputs)
    )


def weighted_sum(rows: Tensor, weight: Tensor, group: Tensor, groups: int) -> Tensor:
    """Return Σ weight · row for each group: [n, ...], [n], [n] -> [groups, ...]."""
    weighted = rows * weight.view(-1, *[1] * (rows.dim() - 1))
    return rows.new_zeros(groups, *rows.shape[1:]).index_add_(0, group, weighted)


def tanh(x: Tensor) -> Tensor:
    """As 2σ(2x) − 1, which on some CPUs is five times as fast as torch's own."""
    return stretch((x + x).sigmoid_())


def stretch(x: Tensor) -> Tensor:
    """Return 2x − 1 in one pass."""
    return torch.rsub(x, -1, alpha=-2)
