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
from cassubts.model.neural.gradients import gradient_adder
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
    batch_size = batch_size_for(len(train), settings)
    steps, state = math.ceil(len(train) / batch_size), _State(network, settings, fitting.seed)
    if fitting.checkpoint:
        state.load(fitting.checkpoint)
    try:
        while (epoch := len(state.errors)) < min(settings.epochs, state.best_epoch + settings.patience):
            began = time.perf_counter()
            status = f"Epoch {epoch + 1}" + (f", best val MSLE {min(state.errors):.3f}" if epoch else "")
            if isinstance(network, Remembering):
                network.forget()
            order = train if isinstance(network, Remembering) else state.shuffler.permutation(train)
            batches = np.array_split(order, steps)
            with gradient_adder(network, loss, data, wanted, batches[0]) as add_gradient:
                for step, rows in enumerate(batches, epoch * steps + 1):
                    add_gradient(rows)
                    state.step(1 / max(1.0, min(step / 4, settings.average * steps)))
                    fitting.progress(status, step / (steps * settings.epochs))
            if isinstance(state.averaged, Remembering):
                _replay(state.averaged, data, batches)
            seconds = time.perf_counter() - began
            error = float(np.mean((apply_network(state.averaged, data, val)[:, -1] - targets[val, -1]) ** 2))
            if not math.isfinite(error):
                break
            state.end_epoch(error, seconds)
            if fitting.keep_interrupted:
                fitting.checkpoint = state.checkpoint()
    except KeyboardInterrupt:
        if not (fitting.checkpoint and fitting.keep_interrupted):
            raise
        fitting.interrupted = True
        state.load(fitting.checkpoint)
    if not state.errors:
        raise InputError(f"Training diverged in its first epoch: give a learning_rate below {settings.learning_rate}.")
    network.load_state_dict(state.best)
    return {
        "epochs": len(state.errors),
        "best_epoch": state.best_epoch,
        "batch_size": batch_size,
        "parameters": sum(weight.numel() for weight in network.parameters()),
        "device": str(data.device),
        "cascades_per_second": len(train) / min(state.seconds),
        "val_msle": state.errors,
    }


def batch_size_for(cascades: int, settings: TrainerSettings) -> int:
    return settings.batch_size or min(max(cascades // 40, 32), 512)


class _State:
    """All that changes in a training. From a checkpoint, it goes on exactly as it would have without the stop."""

    def __init__(self, network: nn.Module, settings: TrainerSettings, seed: int) -> None:
        self.network, self.averaged = network, deepcopy(network)
        self._weights, self._averages = list(network.parameters()), list(self.averaged.parameters())
        self.averaged.to(self._weights[0].device)  # lays a copied GRU's weights out again for cuDNN
        self._adam = torch.optim.Adam(
            self._weights, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        self._has_buffers = any(True for _ in network.buffers())
        self.shuffler = np.random.default_rng(seed)
        self.errors: list[float] = []
        self.seconds: list[float] = []
        self.best: dict[str, Tensor] = {}

    @property
    def best_epoch(self) -> int:
        return int(np.argmin(self.errors)) + 1 if self.errors else 0

    @torch.no_grad()
    def step(self, share: float) -> None:
        """Apply the gradients, and move the average by `share`: its weights, and its buffers, such as BatchNorm's."""
        nn.utils.clip_grad_norm_(self._weights, _LONGEST_GRADIENT, foreach=True)
        self._adam.step()
        self._adam.zero_grad()
        torch.optim.swa_utils.get_ema_multi_avg_fn(1 - share)(self._averages, self._weights, None)
        if self._has_buffers:
            for average, current in zip(self.averaged.buffers(), self.network.buffers(), strict=True):
                average.copy_(average.lerp(current, share) if current.is_floating_point() else current)

    def end_epoch(self, error: float, seconds: float) -> None:
        self.errors.append(error)
        self.seconds.append(seconds)
        if self.best_epoch == len(self.errors):
            self.best = deepcopy(self.averaged.state_dict())

    def checkpoint(self) -> dict[str, Any]:
        """Return a copy as arrays and JSON values."""

        def arrays(tensors: dict[str, Tensor]) -> dict[str, Array]:
            return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}

        return {
            "network": arrays(self.network.state_dict()),
            "averaged": arrays(self.averaged.state_dict()),
            "best": arrays(self.best),
            "adam": [arrays(self._adam.state.get(weight, {})) for weight in self._weights],
            "shuffler": self.shuffler.bit_generator.state,
            "rng": torch.get_rng_state().numpy(),
            "errors": list(self.errors),
            "seconds": list(self.seconds),
        }

    def load(self, checkpoint: dict[str, Any]) -> None:
        def tensors(arrays: dict[str, Array]) -> dict[str, Tensor]:
            return {name: torch.tensor(array) for name, array in arrays.items()}

        self.network.load_state_dict(tensors(checkpoint["network"]))
        self.averaged.load_state_dict(tensors(checkpoint["averaged"]))
        moments = {number: tensors(each) for number, each in enumerate(checkpoint["adam"]) if each}
        self._adam.load_state_dict(self._adam.state_dict() | {"state": moments})
        self.shuffler.bit_generator.state = checkpoint["shuffler"]
        torch.set_rng_state(torch.tensor(checkpoint["rng"]))
        self.best, self.errors, self.seconds = (
            tensors(checkpoint["best"]),
            [*checkpoint["errors"]],
            [*checkpoint["seconds"]],
        )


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
