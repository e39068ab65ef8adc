"""One step of an LSTM whose inputs the caller makes. Its gradient is written out, which saves half the passes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cassubts.model.neural.layers import stretch, tanh


def lstm_step(weight: Tensor, cell: Tensor, given: Sequence[Tensor], states: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Return the hidden state and the cell, each [rows, width]. Nothing is learned through the `given` inputs.

        i, f, o, g = [given ‖ states] weight        c = σ(f) c + σ(i) tanh(g / 2)        h = σ(o) tanh(c)

    tanh(g / 2) is 2σ(g) − 1, so one pass squashes all four gates. With no `states`, their rows of `weight` are unused.
    """
    return _Step.apply(weight, cell, given, *states)


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, before: Tensor, given: Sequence[Tensor], *states: Tensor
    ) -> tuple[Tensor, Tensor]:
        x = torch.cat([*given, *states], 1)
        gates = (x @ weight[: x.shape[1]]).sigmoid_()
        admit, keep, show, half = gates.chunk(4, 1)
        candidate = stretch(half)
        cell = (keep * before).addcmul_(admit, candidate)
        squashed = tanh(cell)
        ctx.save_for_backward(weight, before, x, gates, candidate, squashed)
        ctx.states = len(states)
        return show * squashed, cell

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (weight, before, x, gates, candidate, squashed), (d_hidden, d_cell) = ctx.saved_tensors, grads
        (admit, keep, show, _), d_gates, d_weight = gates.chunk(4, 1), torch.empty_like(gates), torch.zeros_like(weight)
        d_cell = torch.ops.aten.tanh_backward(d_hidden, squashed).mul_(show).add_(d_cell)
        factors = (d_cell, candidate), (d_cell, before), (d_hidden, squashed), (d_cell + d_cell, admit)
        for pair, d_gate in zip(factors, d_gates.chunk(4, 1), strict=True):
            torch.mul(*pair, out=d_gate)
        torch.ops.aten.sigmoid_backward.grad_input(d_gates, gates, grad_input=d_gates)
        d_weight[: x.shape[1]] = x.T @ d_gates
        d_states = (d_gates @ weight[-ctx.states * before.shape[1] :].T).chunk(ctx.states, 1) if ctx.states else ()
        return d_weight, d_cell.mul_(keep), None, *d_states
