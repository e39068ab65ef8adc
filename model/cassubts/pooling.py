"""From nodes to snapshots."""

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from cassubts.model.neural.batch import RaggedTensors


def snapshot_mean(x: Tensor, weight: Tensor, snapshot: Tensor, snapshots: RaggedTensors, cumulative: bool) -> Tensor:
    """Return Σ w x / Σ w over the nodes of each snapshot, and 0 for an empty one.

    If `cumulative`, the rows are changes and a snapshot also holds those of its cascade's earlier snapshots.
    Running sums do that in linear time, in double precision so that no cascade feels the others.

    Shapes: x [rows, width], weight [rows], snapshot [rows] -> [snapshots, width].
    """
    total = scatter(x * weight.unsqueeze(1), snapshot, dim_size=len(snapshots))
    mass = scatter(weight, snapshot, dim_size=len(snapshots))
    if cumulative:
        total, mass = (_running(each, snapshots) for each in (total, mass))
    empty = snapshots["size"] == 0
    return total * torch.where(empty, 0, 1 / (mass + empty)).unsqueeze(1)


def _running(x: Tensor, snapshots: RaggedTensors) -> Tensor:
    sums = torch.cat([torch.zeros_like(x[:1]), x]).cumsum(0, dtype=torch.float64)
    return (sums[1:] - sums.index_select(0, snapshots.offsets[snapshots.owner])).float()
