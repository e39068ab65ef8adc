"""The one training loop: Adam with L2, a moving average of the weights, and the best epoch by `val`."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cassubts.model.interface import Fitting
from cassubts.model.neural.batch import Batch, OnDevice
from cassubts.model.settings import TrainerSettings
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array

_SCORED_AT_ONCE = 1024
_LONGEST_GRADIENT = 5.0


class Remembering(nn.Module, ABC):
    """A network with a memory of earlier cascades, which it adds to while it trains.

    It gets the training cascades in the order given, not shuffled, and forgets them before each epoch.
    """

    @abstractmethod
    def forget(self) -> None: ...

    @abstractmethod
    def remember(self, batch: Batch) -> None: ...


def fit_network(
    network: nn.Module,
    loss: Callable[[Batch, Tensor], Tensor],
    data: OnDevice,
    targets: Array,
    train: Array,
    val: Array,
    settings: TrainerSettings,
    fitting: Fitting,
) -> dict[str, Any]:
    """Leave `network` with the weights of its best epoch, and return facts about the training.

    `targets` is [all queries, outputs]. The squared error of the last, the growth to the horizon, chooses the epoch.
    """
    wanted = torch.as_tensor(targets, dtype=torch.float32, device=data.device)
    batch_size = settings.batch_size or min(max(len(train) // 40, 32), 512)
    steps = math.ceil(len(train) / batch_size)
    weights = list(network.parameters())
    optimizer = torch.optim.Adam(weights, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)
    averaged = deepcopy(network).to(data.device)  # `to` lays a copied GRU's weights out again for cuDNN
    shuffler = np.random.default_rng(fitting.seed)
    best, best_epoch, best_weights = math.inf, 0, None
    history: list[float] = []
    seconds: list[float] = []
    try:
        for epoch in range(settings.epochs):
            began = time.perf_counter()
            status = f"Epoch {epoch + 1}" + (f", best val MSLE {best:.3f}" if best_epoch else "")
            if isinstance(network, Remembering):
                network.forget()
            batches = np.array_split(train if isinstance(network, Remembering) else shuffler.permutation(train), steps)
            for step, rows in enumerate(batches, epoch * steps + 1):
                optimizer.zero_grad()
                for piece in data.pieces(rows):
                    (loss(data.batch(piece), wanted[piece]) * (len(piece) / len(rows))).backward()
                nn.utils.clip_grad_norm_(weights, _LONGEST_GRADIENT, foreach=True)
                optimizer.step()
                _blend(averaged, network, 1 / max(1.0, min(step / 4, settings.average * steps)))
                fitting.progress(status, step / (steps * settings.epochs))
            if isinstance(averaged, Remembering):
                _replay(averaged, data, batches)
            seconds.append(time.perf_counter() - began)
            error = float(np.mean((apply_network(averaged, data, val)[:, -1] - targets[val, -1]) ** 2))
            if not math.isfinite(error):
                break
            history.append(error)
            if error < best:
                best, best_epoch, best_weights = error, epoch + 1, deepcopy(averaged.state_dict())
            if epoch + 1 - best_epoch >= settings.patience:
                break
    except KeyboardInterrupt:
        if best_weights is None or not fitting.keep_interrupted:
            raise
        fitting.interrupted = True
    if best_weights is None:
        raise InputError(f"Training diverged in its first epoch: give a learning_rate below {settings.learning_rate}.")
    network.load_state_dict(best_weights)
    return {
        "epochs": len(history),
        "best_epoch": best_epoch,
        "batch_size": batch_size,
        "parameters": sum(weight.numel() for weight in weights),
        "device": str(data.device),
        "cascades_per_second": len(train) / min(seconds),
        "val_msle": history,
    }


@torch.no_grad()
def apply_network(network: nn.Module, data: OnDevice, rows: Array) -> Array:
    """Return the outputs for these rows, as [rows, outputs]."""
    network.eval()
    batches = np.array_split(rows, math.ceil(len(rows) / _SCORED_AT_ONCE))
    outputs = [network(data.batch(piece)).view(len(piece), -1) for each in batches for piece in data.pieces(each)]
    return torch.cat(outputs).cpu().numpy()


@torch.no_grad()
def _replay(network: Remembering, data: OnDevice, batches: list[Array]) -> None:
    """Fill the memory as these very weights would have."""
    network.forget()
    for rows in batches:
        for piece in data.pieces(rows):
            network.remember(data.batch(piece))


@torch.no_grad()
def _blend(averaged: nn.Module, network: nn.Module, share: float) -> None:
    """Move the average towards the network: its weights, and its buffers, such as BatchNorm's statistics."""
    update = torch.optim.swa_utils.get_ema_multi_avg_fn(1 - share)
    update(list(averaged.parameters()), list(network.parameters()), None)
    for average, current in zip(averaged.buffers(), network.buffers(), strict=True):
        average.copy_(average.lerp(current, share) if current.is_floating_point() else current)
