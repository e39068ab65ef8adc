"""Encoded cascades as ragged tensors on one device. A batch is a gather from them: nothing is collated."""

import math
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from cassubts.pipeline.ragged import Array, Ragged, cuts, narrow, offsets_of

Encoded = dict[str, Ragged | Array]
"""What a model makes of some cascades: tables grouped by cascade, and arrays with a row a cascade."""

MOST_ROWS = 1 << 18
"""A batch is worked in pieces of about this many table rows, which bounds memory whatever the cascades' sizes."""


@dataclass(frozen=True)
class RaggedTensors:
    """Rows grouped by cascade: cascade `i` owns rows `offsets[i]` to `offsets[i + 1]`."""

    offsets: Tensor
    owner: Tensor
    """The cascade of each row."""
    columns: dict[str, Tensor]
    bounds: Array
    """`offsets` on the host, where reading it does not wait for a GPU."""

    def __len__(self) -> int:
        return len(self.owner)

    def __getitem__(self, column: str) -> Tensor:
        return self.columns[column]

    @cached_property
    def sizes(self) -> Tensor:
        return self.offsets.diff()

    def pointing(self, column: str, into: RaggedTensors) -> Tensor:
        """Turn a column of row numbers that are local to each cascade, such as an edge's end, into rows of `into`."""
        start = into.offsets.index_select(0, self.owner)
        return self[column] + start.view(-1, *[1] * (self[column].dim() - 1))


@dataclass(frozen=True)
class Batch:
    """Some cascades. `batch[name]` is one of the encoder's tables, and `batch.values[name]` one of its arrays."""

    size: int
    tables: dict[str, RaggedTensors]
    values: dict[str, Tensor]

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, table: str) -> RaggedTensors:
        return self.tables[table]


class OnDevice:
    """Cascades encoded once and kept on the device, addressed by their places in a view.

    Whole numbers are stored in the narrowest type that holds them. Batches have int64 and float32.
    """

    def __init__(
        self, chunks: Iterable[tuple[Array, Encoded]], device: torch.device, cpu_rows: int | None = None
    ) -> None:
        """`cpu_rows` is that of the model, and counts only on a CPU."""
        self._cpu_rows = cpu_rows
        found, sizes, pieces = [], dict[str, list[Array]](), dict[tuple[str, str], list[Array]]()
        for rows, encoded in chunks:
            found.append(rows)
            for name, part in encoded.items():
                if isinstance(part, Ragged):
                    sizes.setdefault(name, []).append(part.sizes)
                for column, array in (part.columns if isinstance(part, Ragged) else {"": part}).items():
                    pieces.setdefault((name, column), []).append(narrow(array))
        rows = np.concatenate(found)
        self.device = device
        self._place = np.full(rows.max(initial=-1) + 1, len(rows))
        self._place[rows] = np.arange(len(rows))
        self._sizes = {name: np.concatenate(parts) for name, parts in sizes.items()}
        self._starts = {name: self._tensor(offsets_of(each)) for name, each in self._sizes.items()}
        self._weight = sum(self._sizes.values(), np.ones(len(rows), np.int64))
        # Each column's pieces are let go as it is joined, so that the data is never held twice.
        self._columns = {key: self._tensor(np.concatenate(pieces.pop(key))) for key in list(pieces)}

    @property
    def cpu_rows(self) -> int | None:
        return self._cpu_rows if self.device.type == "cpu" else None

    def values(self, name: str, rows: Array) -> Array:
        """Return these rows of one of the encoder's arrays."""
        return self._columns[name, ""][self._tensor(self._place[rows])].cpu().numpy()

    def batch(self, rows: Array) -> Batch:
        places = self._place[rows]
        chosen, tables = self._tensor(places), {}
        for name, all_sizes in self._sizes.items():
            bounds = offsets_of(all_sizes[places])
            offsets, total = self._tensor(bounds), int(bounds[-1])
            owner = torch.repeat_interleave(offsets.diff(), output_size=total)
            shift = self._starts[name].index_select(0, chosen) - offsets[:-1]
            index = shift.index_select(0, owner) + torch.arange(total, device=self.device)
            columns = {key[1]: _gather(column, index) for key, column in self._columns.items() if key[0] == name}
            tables[name] = RaggedTensors(offsets, owner, columns, bounds)
        values = {key[0]: _gather(column, chosen) for key, column in self._columns.items() if key[0] not in tables}
        return Batch(len(rows), tables, values)

    def pieces(self, rows: Array) -> list[Array]:
        """Cut `rows` into runs of about `MOST_ROWS` table rows, and of two cascades or more, as BatchNorm needs.

        Under `cpu_rows`, a batch of over half that many becomes an even number of equal runs, for cores to share.
        """
        sizes, most, ends = self.table_rows(rows), MOST_ROWS, [0]
        if self.cpu_rows and 2 * (total := int(sizes.sum())) > self.cpu_rows:
            most = total // (2 * math.ceil(total / (2 * self.cpu_rows))) + 1
        for cut in cuts(sizes, most):
            if ends[-1] + 1 < cut < len(rows) - 1:
                ends.append(cut)
        return np.split(rows, ends[1:])

    def table_rows(self, rows: Array) -> Array:
        """Return how many rows each cascade has in all the tables together."""
        return self._weight[self._place[rows]]

    def to(self, device: torch.device) -> Self:
        moved = copy(self)
        moved.device = device
        moved._starts = {name: each.to(device) for name, each in self._starts.items()}
        moved._columns = {name: each.to(device) for name, each in self._columns.items()}
        return moved

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)


def _gather(column: Tensor, index: Tensor) -> Tensor:
    rows = column.index_select(0, index)
    if rows.dtype == torch.bool:
        return rows
    return rows.float() if rows.is_floating_point() else rows.long()
