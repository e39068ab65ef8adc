"""The layers that several networks have in common."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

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


def sparse_product(row: Tensor, column: Tensor, weight: Tensor, x: Tensor, rows: int) -> Tensor:
    """Return A x for several sparse matrices A whose entries lie at the same places. `row` must be sorted.

    Shapes: row [entries], column [entries], weight [matrices, entries], x [n, width] -> [matrices, rows, width].
    """
    return _SparseProduct.apply(row, column, weight, x.contiguous(), rows)


class _SparseProduct(torch.autograd.Function):
    """`embedding_bag` gathers, weighs and adds in one pass. Its own gradient sorts, and takes five times as long."""

    @staticmethod
    def forward(ctx: Any, row: Tensor, column: Tensor, weight: Tensor, x: Tensor, rows: int) -> Tensor:
        ctx.save_for_backward(row, column, weight, x)
        matrix = torch.arange(len(weight), device=x.device).unsqueeze(1)
        sizes = row.new_zeros(rows).scatter_add_(0, row, torch.ones_like(row))
        starts = sizes.cumsum(0) - sizes + len(row) * matrix
        weights = weight.detach().flatten()
        sums = embedding_bag(
            column.repeat(len(weight)), x.detach(), starts.flatten(), mode="sum", per_sample_weights=weights
        )
        return sums.view(len(weight), rows, x.shape[1])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (row, column, weight, x), grad, d_weight = ctx.saved_tensors, grads[0].contiguous(), None
        places = row.unsqueeze(1) + grad.shape[1] * torch.arange(len(weight), device=x.device)
        sent = embedding_bag(places, grad.flatten(0, 1), mode="sum", per_sample_weights=weight.detach().T)
        if ctx.needs_input_grad[2]:
            d_weight = grad.index_select(1, row).mul_(x.index_select(0, column)) @ x.new_ones(x.shape[1])
        return None, None, d_weight, torch.zeros_like(x).index_add_(0, column, sent), None


def tanh(x: Tensor) -> Tensor:
    """As 2σ(2x) − 1, which on some CPUs is five times as fast as torch's own."""
    return (2 * x).sigmoid_() * 2 - 1
