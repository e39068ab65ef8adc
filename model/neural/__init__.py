"""The base of every neural model. It says how cascades are encoded and builds its network; the rest is done here."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from cassubts.model.devices import gpu_works
from cassubts.model.interface import Fitting, Forecast, Model
from cassubts.model.neural.batch import Batch, Encoded, OnDevice
from cassubts.model.neural.trainer import apply_network, batch_size_for, fit_network
from cassubts.model.reuse import about_to_encode, reused
from cassubts.model.settings import TrainerSettings
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array, Graphs
from cassubts.pipeline.shards.view import Labels, View
from cassubts.pipeline.task.protocol import Protocol

_WORK_FOR_A_GPU = 1 << 21
"""Table rows in a batch, times the width. A smaller step takes a CPU less time than a GPU spends starting its calls."""


@contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError(
            "The GPU ran out of memory: give --device cpu, or train with a smaller --batch-size."
        ) from None


class Neural(Model):
    defaults = TrainerSettings()
    reads_users: ClassVar[bool] = False
    """Whether `encode` gets `graphs.users`."""
    cpu_rows: ClassVar[int | None] = None
    """If a table row is much work: how many a core should take at once. Several cores then share each batch, so the
    network must draw no random numbers and change no buffers."""
    network: nn.Module

    def __init__(self, settings: Any, protocol: Protocol, device: str = "auto") -> None:
        """`auto` is the CPU, until a training turns out large enough to gain from a GPU."""
        super().__init__(settings, protocol, device)
        self.torch_device = torch.device("cpu" if device == "auto" else device)

    def survey(self, view: View, train: Array) -> None:
        """Put in `fitted` what `encode` needs from the training queries, such as a vocabulary."""

    @abstractmethod
    def encode(self, graphs: Graphs, cascades: pl.DataFrame) -> Encoded:
        """Return the network's inputs for some rows of `View.queries`. Each one's must not depend on the others."""

    def calibrate(self, data: OnDevice, train: Array, wanted: Array) -> None:
        """Put in `fitted` what `build` needs from the encoded training queries and their centred targets."""

    @abstractmethod
    def build(self, outputs: int) -> nn.Module:
        """Return a new network from a `Batch` to [cascades, outputs]: log growth less its training mean."""

    def loss(self, batch: Batch, wanted: Tensor) -> Tensor:
        """Return what training minimises, as a mean over the batch. `wanted` is [cascades, outputs]."""
        return nn.functional.mse_loss(self.network(batch).view_as(wanted), wanted)

    def fit(self, view: View, labels: Labels, fitting: Fitting) -> None:
        fitting.progress("Encoding", 0.0)
        self.survey(view, labels.train)
        self.fit_encoded(self.on_device(view), self.log(labels.growth)[:, None], labels.train, labels.val, fitting)

    @_within_memory()
    def predict(self, view: View, horizons: Sequence[int]) -> Forecast:
        def outputs(graphs: Graphs, queries: pl.DataFrame) -> Array:
            places, use = np.arange(len(graphs)), f"predict on {self.torch_device}"
            data = reused(use, queries, lambda: self._to_device([(places, self.encode(graphs, queries))]))
            return apply_network(self.network, data, places) + self.fitted["centre"]

        return Forecast(view.stack(outputs, self.reads_users)[:, -1:])

    @_within_memory()
    def restore(self, fitted: dict[str, Any]) -> Self:
        self.fitted = fitted
        with torch.random.fork_rng(devices=[]):
            network = self.build(len(fitted["centre"]))
        network.load_state_dict({name: torch.tensor(weight) for name, weight in fitted["weights"].items()})
        self.network = network.to(self.torch_device)
        return self

    @_within_memory()
    def on_device(self, view: View) -> OnDevice:
        chunks = ((at, self.encode(graphs, view.queries[at])) for at, graphs in view.chunks(self.reads_users))
        about_to_encode(self)
        return reused("fit", view.queries, lambda: self._to_device(chunks))

    @_within_memory()
    def fit_encoded(self, data: OnDevice, wanted: Array, train: Array, val: Array, fitting: Fitting) -> None:
        """Train on any of the queries. `wanted` is [all queries, outputs], with the growth to the horizon last."""
        self.fitted["centre"] = centre = wanted[train].mean(0)
        self.calibrate(data, train, wanted[train] - centre)
        if self.device == "auto" and self._work_in_a_step(data, train) >= _WORK_FOR_A_GPU and gpu_works("cuda"):
            self.torch_device = torch.device("cuda")
            data = data.to(self.torch_device)
        with torch.random.fork_rng(devices=[data.device] if data.device.type == "cuda" else []):
            torch.manual_seed(fitting.seed)
            self.network = network = self.build(len(centre)).to(data.device)
            self.facts |= fit_network(network, self.loss, data, wanted - centre, train, val, self.settings, fitting)
        self.fitted["weights"] = {name: weight.cpu().numpy() for name, weight in network.state_dict().items()}

    def _work_in_a_step(self, data: OnDevice, train: Array) -> float:
        width = getattr(self.settings, "width", 64)
        return data.table_rows(train).mean() * batch_size_for(len(train), self.settings) * width

    def _to_device(self, chunks: Iterable[tuple[Array, Encoded]]) -> OnDevice:
        return OnDevice(chunks, self.torch_device, self.cpu_rows)
