"""Products of sparse matrices with dense ones. `embedding_bag` gathers, weighs and adds in one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

Map = Callable[[Tensor], Tensor]
_LARGEST_SCORE = 60.0  # in place of a softmax's maximum, which would take three more passes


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
        return _product(self._bags, self.column, self.weight, x)

    @cached_property
    def T(self) -> Sparse:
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


def sparse_product(row: Tensor, column: Tensor, weight: Tensor, x: Tensor, rows: int) -> Tensor:
    """Return A x for a matrix that is used once, and may be learned. `row` must be sorted.

    Shapes: row, column and weight [entries], x [n, width] -> [rows, width].
    """
    return _SparseProduct.apply(row, column, weight, x.contiguous(), rows)


class _SparseProduct(torch.autograd.Function):
    """The gradient of `embedding_bag` itself sorts, and takes five times as long."""

    @staticmethod
    def forward(ctx: Any, row: Tensor, column: Tensor, weight: Tensor, x: Tensor, rows: int) -> Tensor:
        ctx.save_for_backward(row, column, weight, x)
        return _product(_starts(row, rows), column, weight, x)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (row, column, weight, x), d_weight = ctx.saved_tensors, None
        grad = grads[0].index_select(0, row)
        if ctx.needs_input_grad[2]:
            d_weight = x.index_select(0, column).mul_(grad) @ x.new_ones(x.shape[1])
        return None, None, d_weight, torch.zeros_like(x).index_add_(0, column, grad.mul_(weight[:, None])), None


def attend(row: Tensor, column: Tensor, score: Tensor, count: Tensor, x: Tensor, rows: int) -> Tensor:
    """Return each row's means of x, weighted by the softmax of each head's scores. An entry counts `count` times.

    Shapes: row (sorted), column and count [entries], score [heads, entries], x [n, width] -> [rows, heads × width].
    """
    return _Attend.apply(row, column, score, count, x.contiguous(), rows)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, row: Tensor, column: Tensor, score: Tensor, count: Tensor, x: Tensor, rows: int) -> Tensor:
        weight, starts = score.clamp(-_LARGEST_SCORE, _LARGEST_SCORE).exp_().mul_(count), _starts(row, rows)
        weight /= _sums(weight, row, rows).index_select(1, row)
        ctx.save_for_backward(row, column, weight, x)
        return torch.cat([_product(starts, column, each, x) for each in weight], 1)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (row, column, weight, x), grad = ctx.saved_tensors, grads[0].contiguous()
        (heads, entries), width = weight.shape, x.shape[1]
        by_head = torch.eye(heads, dtype=x.dtype, device=x.device).repeat_interleave(width, 1)
        d_score = (by_head @ grad.index_select(0, row).mul_(x.repeat(1, heads).index_select(0, column)).T).mul_(weight)
        d_score.addcmul_(weight, _sums(d_score, row, len(grad)).index_select(1, row), value=-1)
        places = torch.stack([row * heads + head for head in range(heads)], 1)
        starts = torch.arange(0, heads * entries, heads, device=x.device)
        sent = _product(starts, places.flatten(), weight.T.flatten(), grad.view(-1, width))
        return None, None, d_score, None, _sums(sent.T, column, len(x)).T, None


def _product(starts: Tensor, column: Tensor, weight: Tensor, x: Tensor) -> Tensor:
    return torch.embedding_bag(x.detach(), column, starts, per_sample_weights=weight.detach())[0]


def _starts(row: Tensor, rows: int) -> Tensor:
    sizes = row.new_zeros(rows).scatter_add_(0, row, torch.ones_like(row))
    return sizes.cumsum(0) - sizes


def _sums(values: Tensor, group: Tensor, groups: int) -> Tensor:
    """[any, entries] -> [any, groups]. For narrow tables this way round is twice as fast."""
    return values.new_zeros(len(values), groups).scatter_add_(1, group.expand_as(values), values)
