"""Products of sparse matrices with dense ones. `embedding_bag` gathers, weighs and adds in one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

Map = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Sparse:
    """A matrix that is not learned, and is used often enough to sort it for its gradient. `row` must be sorted."""

    row: Tensor
    column: Tensor
    weight: Tensor
    rows: int
    columns: int

    def __matmul__(self, x: Tensor) -> Tensor:
        """This has no gradient: see `linear_map`."""
        return embedding_bag(self.column, x.detach(), self._bags, mode="sum", per_sample_weights=self.weight)

    @cached_property
    def T(self) -> "Sparse":
        column, order = self.column.sort(stable=True)
        return Sparse(
            column, self.row.index_select(0, order), self.weight.index_select(0, order), self.columns, self.rows
        )

    @cached_property
    def _bags(self) -> Tensor:
        return _starts(self.row, self.rows)


def linear_map(apply: Map, transposed: Map) -> Map:
    """Return `apply`, a linear function, with its transpose as its gradient."""
    return lambda x: _LinearMap.apply(apply, transposed, x)


class _LinearMap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, apply: Map, transposed: Map, x: Tensor) -> Tensor:
        ctx.transposed = transposed
        return apply(x)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, None, Tensor]:
        return None, None, ctx.transposed(grads[0].contiguous())


def _starts(row: Tensor, rows: int) -> Tensor:
    sizes = row.new_zeros(rows).scatter_add_(0, row, torch.ones_like(row))
    return sizes.cumsum(0) - sizes


def sparse_product(row: Tensor, column: Tensor, weight: Tensor, x: Tensor, rows: int) -> Tensor:
    """Return A x for several sparse matrices A whose entries lie at the same places. `row` must be sorted.

    Shapes: row [entries], column [entries], weight [matrices, entries], x [n, width] -> [matrices, rows, width].
    """
    return _SparseProduct.apply(row, column, weight, x.contiguous(), rows)


class _SparseProduct(torch.autograd.Function):
    """The gradient of `embedding_bag` itself sorts, and takes five times as long."""

    @staticmethod
    def forward(ctx: Any, row: Tensor, column: Tensor, weight: Tensor, x: Tensor, rows: int) -> Tensor:
        ctx.save_for_backward(row, column, weight, x)
        matrix = torch.arange(len(weight), device=x.device).unsqueeze(1)
        starts = _starts(row, rows) + len(row) * matrix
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
