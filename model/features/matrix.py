"""Features as one matrix, with a row a cascade and named columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cassubts.pipeline.ragged import Array

Columns = dict[str, Array]

GROUPS = {
    "dynamics": "early dynamics",
    "repost": "repost network",
    "following": "following network",
    "content": "content",
    "context": "context",
}


def log_count(count: Array) -> Array:
    return np.log2(1 + count)


def grouped(**groups: Columns) -> Columns:
    return {f"{group}.{name}": column for group, columns in groups.items() for name, column in columns.items()}


@dataclass(frozen=True)
class FeatureMatrix:
    names: tuple[str, ...]
    values: Array
    """float32, [cascades, names]."""

    @classmethod
    def of(cls, columns: Columns, cascades: int) -> Self:
        return cls(tuple(columns), np.array(list(columns.values()), np.float32).reshape(len(columns), cascades).T)

    def __getitem__(self, name: str) -> Array:
        return self.values[:, self.names.index(name)]

    @property
    def groups(self) -> list[str]:
        """The groups that have a column here."""
        present = {name.partition(".")[0] for name in self.names}
        return [group for group in GROUPS if group in present]

    def only(self, *groups: str) -> Self:
        kept = [place for place, name in enumerate(self.names) if name.partition(".")[0] in groups]
        return type(self)(tuple(self.names[place] for place in kept), self.values[:, kept])

    def join(self, other: FeatureMatrix) -> Self:
        return type(self)(self.names + other.names, np.hstack([self.values, other.values]))
