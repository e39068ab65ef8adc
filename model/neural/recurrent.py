"""A GRU over many sequences or trees at once, with no padding.

The rows are worked a level at a time, so the cost is linear in the rows however their lengths differ. The gradient is
written out, which takes a third of the operator calls that autograd makes of `nn.GRU` on a CPU.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from cassubts.pipeline.ragged import Array, offsets_of

_through_sigmoid = torch.ops.aten.sigmoid_backward.grad_input


@dataclass(frozen=True)
class Levels:
    """The order in which a recurrent network reaches the rows of a table: each comes a level after its parent."""

    rows: Tensor
    """The table's rows, level by level."""
    sizes: list[int]
    parents: Sequence[Tensor] | None = None
    """For each level, where in the level before each row's parent is. None: at the row's own place."""

    @classmethod
    def of_trees(cls, depth: Tensor, parent: Tensor) -> Self:
        """`parent` is a row of the table. It is not read at depth 0."""
        rows, sizes = depth.short().argsort(stable=True), depth.bincount()
        in_level = _inverse(rows) - (sizes.cumsum(0) - sizes).index_select(0, depth)
        counts = sizes.tolist()
        return cls(rows, counts, in_level.index_select(0, parent.index_select(0, rows)).split(counts))

    @classmethod
    def of_sequences(cls, bounds: Array, device: torch.device) -> tuple[Self, Self]:
        """Return the levels of reading onward and backward. Sequence `i` is rows `bounds[i]` to `bounds[i + 1]`."""
        lengths = np.diff(bounds)
        sizes = np.bincount(lengths)[:0:-1].cumsum()[::-1]
        step = np.repeat(np.arange(len(sizes)), sizes)
        sequence = np.argsort(-lengths, kind="stable")[np.arange(len(step)) - offsets_of(sizes)[step]]
        rows = torch.from_numpy(np.stack([bounds[sequence] + step, bounds[sequence + 1] - 1 - step])).to(device)
        return cls(rows[0], sizes.tolist()), cls(rows[1], sizes.tolist())

    @cached_property
    def places(self) -> Tensor:
        """Where in `rows` each row of the table is."""
        return _inverse(self.rows)


def _inverse(order: Tensor) -> Tensor:
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=order.device))


def gru_states(weights: Iterable[Tensor], x: Tensor, levels: Levels) -> Tensor:
    """Return the state at each row: [rows, inputs] -> [rows, hidden].

    `weights` are the parameters of an `nn.GRUCell`, or of one direction of an `nn.GRU`.
    """
    return states_by_level(weights, x.index_select(0, levels.rows), levels).index_select(0, levels.places)


def states_by_level(weights: Iterable[Tensor], x: Tensor, levels: Levels) -> Tensor:
    """As `gru_states`, with the inputs and the states in the order of `levels.rows`."""
    return _GRU.apply(levels, x, *weights)


def bigru_states(weights: Iterable[Tensor], x: Tensor, ways: tuple[Levels, Levels]) -> Tensor:
    """As `gru_states` for a bidirectional `nn.GRU`: [rows, inputs] -> [rows, 2 hidden].

    Both directions run as one GRU of twice the width, which halves the operator calls.
    """
    both, (onward, backward) = list(weights), ways
    inputs = x.index_select(0, torch.stack([onward.rows, backward.rows], 1).flatten()).view(len(x), -1)
    states = states_by_level(map(_side_by_side, both[:4], both[4:], strict=True), inputs, onward).view(2 * len(x), -1)
    places = torch.stack([2 * onward.places, 2 * backward.places + 1], 1).flatten()
    return states.index_select(0, places).view(len(x), -1)


def _side_by_side(first: Tensor, second: Tensor) -> Tensor:
    """Join the same parameter of two GRUs, gate by gate, so that each has its half of the inputs and of the state."""
    both = torch.block_diag(first, second) if first.dim() == 2 else torch.cat([first, second])
    return both.unflatten(0, (2, 3, -1)).transpose(0, 1).flatten(0, 2)


class _GRU(torch.autograd.Function):
    """With p the parent's state, or 0 at the first level:

    r, z = σ(W x + b + U p + c)        q = U_n p + c_n        n = tanh(W_n x + b_n + r q)        h = (1 − z) n + z p
    """

    @staticmethod
    def forward(ctx: Any, levels: Levels, x: Tensor, w: Tensor, u: Tensor, b: Tensor, c: Tensor) -> Tensor:
        width = u.shape[1]
        gates = torch.addmm(b + c, x, w.T)
        r, z, q = gates.chunk(3, 1)
        n = q - c[2 * width :]
        q.copy_(c[2 * width :])
        h, p = torch.empty_like(n), torch.zeros_like(n)
        by_level = (each.split(levels.sizes) for each in (gates, gates[:, : 2 * width], r, z, q, n, h, p))
        recurrent, before = u.T.contiguous(), h
        for level, (all_gates, squashed, r_l, z_l, q_l, n_l, h_l, p_l) in enumerate(zip(*by_level, strict=True)):
            if level and levels.parents:
                all_gates.addmm_(torch.index_select(before, 0, levels.parents[level], out=p_l), recurrent)
            elif level:
                all_gates.addmm_(p_l.copy_(before[: levels.sizes[level]]), recurrent)
            squashed.sigmoid_()
            n_l.addcmul_(r_l, q_l)
            n_l.add_(n_l).sigmoid_().add_(n_l).sub_(1)  # tanh, as in `layers.tanh`
            before = torch.lerp(n_l, p_l, z_l, out=h_l)
        ctx.levels = levels
        ctx.save_for_backward(x, w, u, gates, n, p)
        return h

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        levels, (x, w, u, gates, n, p) = ctx.levels, ctx.saved_tensors
        (r, z, q), d_h = gates.chunk(3, 1), grads[0].clone(memory_format=torch.contiguous_format)
        # The slope of h in each gate's input. The loop turns them into gradients, from the last level to the first.
        slopes, through_n = gates.new_empty(len(x), 3, u.shape[1]), torch.ops.aten.tanh_backward(1 - z, n)
        _through_sigmoid(through_n * q, r, grad_input=slopes[:, 0])
        _through_sigmoid(p - n, z, grad_input=slopes[:, 1])
        torch.mul(through_n, r, out=slopes[:, 2])
        d_gates = slopes.flatten(1)
        slopes_at, d_gates_at, d_h_at, z_at = (each.split(levels.sizes) for each in (slopes, d_gates, d_h, z))
        for level in reversed(range(len(levels.sizes))):
            slopes_at[level].mul_(d_h_at[level].unsqueeze(1))
            if level:
                d_p = (d_h_at[level] * z_at[level]).addmm_(d_gates_at[level], u)
                if levels.parents:
                    d_h_at[level - 1].index_add_(0, levels.parents[level], d_p)
                else:
                    d_h_at[level - 1][: levels.sizes[level]].add_(d_p)
        first = levels.sizes[0]
        d_u, d_c = d_gates[first:].T @ p[first:], d_gates.sum(0)
        torch.mul(through_n, d_h, out=slopes[:, 2])
        return None, d_gates @ w, d_gates.T @ x, d_u, d_gates.sum(0), d_c
