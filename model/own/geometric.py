"""A plain torch-geometric module as a model."""

from abc import abstractmethod

import polars as pl
from torch import Tensor, nn
from torch_geometric import data

from cassubts.model.dataset import graph_tables
from cassubts.model.neural import Neural
from cassubts.model.neural.batch import Batch, Encoded
from cassubts.pipeline.ragged import Graphs


class GraphModel(Neural):
    @abstractmethod
    def module(self) -> nn.Module:
        """Return a new module from a torch-geometric `Batch` to one number for each graph: its centred log growth.

        The batch has `batch`, `ptr`, and the fields of `CascadeDataset` that are neither labels nor ids.
        """

    def encode(self, graphs: Graphs, cascades: pl.DataFrame) -> Encoded:
        return {**graph_tables(graphs, self.protocol.window), "observed": cascades["observed"].to_numpy()}

    def build(self, outputs: int) -> nn.Module:
        return _AsGeometric(self.module())


class _AsGeometric(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, batch: Batch) -> Tensor:
        nodes, edges = batch["nodes"], batch["edges"]
        graphs = data.Batch(
            x=nodes["x"],
            edge_index=edges.pointing("ends", nodes).T.contiguous(),
            edge_time=edges["time"],
            edge_step=edges["step"],
            observed=batch.values["observed"],
            batch=nodes.owner,
            ptr=nodes.offsets,
        )
        return self.module(graphs)
