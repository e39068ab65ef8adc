"""The base of every neural model. It says how cascades are encoded and builds its network; the rest is done here."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl
import torch
from torch import nn

from cassubts.model.interface import Fitting, Model
from cassubts.model.neural.batch import Encoded, Packed
from cassubts.model.neural.trainer import apply_network, fit_network
from cassubts.model.settings import TrainerSettings
from cassubts.model.target import targets
from cassubts.pipeline.ragged import Array, Graphs
from cassubts.pipeline.shards import Shards


class Neural(Model):
    defaults = TrainerSettings()
    reads_users: ClassVar[bool] = False
    """Whether `encode` gets `graphs.users`."""

    def survey(self, shards: Shards, train: Array) -> None:
        """Put in `fitted` what `encode` needs from the training cascades, such as a vocabulary."""

    @abstractmethod
    def encode(self, graphs: Graphs, cascades: pl.DataFrame) -> Encoded:
        """Return the network's inputs for one shard's cascades. Each one's must not depend on the others."""

    def calibrate(self, data: Packed, train: Array, wanted: Array) -> None:
        """Put in `fitted` what `build` needs from the encoded training cascades and their centred targets."""

    @abstractmethod
    def build(self, outputs: int) -> nn.Module:
        """Return a new network from a `Batch` to [cascades, outputs]: log growth less its training mean."""

    def fit(self, shards: Shards, fitting: Fitting) -> None:
        train, val = shards.rows("train"), shards.rows("val")
        fitting.progress("Encoding", 0.0)
        self.survey(shards, train)
        self.fit_packed(self.pack(shards, np.union1d(train, val)), targets(shards)[:, None], train, val, fitting)

    def predict(self, shards: Shards, rows: Array) -> Array:
        predicted = np.empty(len(shards))
        for chosen, encoded in self.encoded(shards, rows):
            predicted[chosen] = self.predict_packed(Packed([(chosen, encoded)], self.torch_device), chosen)[:, -1]
        return predicted[rows]

    def encoded(self, shards: Shards, rows: Array | None = None) -> Iterator[tuple[Array, Encoded]]:
        for chosen, graphs in shards.chunks(rows, self.reads_users):
            yield chosen, self.encode(graphs, shards.cascades[chosen].drop("growth", "split", strict=False))

    def pack(self, shards: Shards, rows: Array | None = None) -> Packed:
        return Packed(self.encoded(shards, rows), self.torch_device)

    def fit_packed(self, data: Packed, wanted: Array, train: Array, val: Array, fitting: Fitting) -> None:
        """Train on any rows. `wanted` is [all rows of the shards, outputs], with the growth to the horizon last."""
        self.fitted["centre"] = centre = wanted[train].mean(0)
        self.calibrate(data, train, wanted[train] - centre)
        with torch.random.fork_rng(devices=[data.device] if data.device.type == "cuda" else []):
            torch.manual_seed(fitting.seed)
            self.network = self.build(len(centre)).to(data.device)
            self.facts |= fit_network(self.network, data, wanted - centre, train, val, self.settings, fitting)
        self.fitted["weights"] = {name: weight.cpu().numpy() for name, weight in self.network.state_dict().items()}

    def predict_packed(self, data: Packed, rows: Array) -> Array:
        """Return [rows, outputs]."""
        return apply_network(self.network, data, rows) + self.fitted["centre"]

    @cached_property
    def network(self) -> nn.Module:
        network = self.build(len(self.fitted["centre"]))
        network.load_state_dict({name: torch.tensor(weight) for name, weight in self.fitted["weights"].items()})
        return network.to(self.torch_device)

    @cached_property
    def torch_device(self) -> torch.device:
        best = "cuda" if torch.cuda.is_available() else "cpu"
        return torch.device(best if self.device == "auto" else self.device)
