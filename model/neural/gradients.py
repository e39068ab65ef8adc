"""The gradient of a batch, a piece at a time or with the pieces side by side."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from cassubts.model.neural.batch import Batch, OnDevice
from cassubts.pipeline.ragged import Array


@contextmanager
def gradient_adder(
    network: nn.Module, loss: Callable[[Batch, Tensor], Tensor], data: OnDevice, wanted: Tensor, example: Array
) -> Iterator[Callable[[Array], None]]:
    """Yield a function that adds the gradient of a batch of rows to the network's.

    Under `cpu_rows`, if the `example` batch has several pieces, each thread takes one. That uses the cores better than
    a share of each operator does.
    """
    weights, threads = list(network.parameters()), torch.get_num_threads()

    def share(piece: Array, rows: Array) -> Tensor:
        return loss(data.batch(piece), wanted[piece]) * (len(piece) / len(rows))

    def in_turn(rows: Array) -> None:
        for piece in data.pieces(rows):
            share(piece, rows).backward()

    def side_by_side(rows: Array) -> None:
        def of(piece: Array) -> tuple[Tensor, ...]:
            return torch.autograd.grad(share(piece, rows), weights, materialize_grads=True)

        for gradients in pool.map(of, data.pieces(rows)):
            torch.autograd.backward(weights, gradients)  # in order, so that a seed gives one result

    if not data.cpu_rows or min(threads, len(data.pieces(example))) == 1:
        yield in_turn
        return
    torch.set_num_threads(1)  # or idle ones spin on the cores that the pieces need
    try:
        with ThreadPoolExecutor(threads) as pool:
            yield side_by_side
    finally:
        torch.set_num_threads(threads)
