"""The one set of hand-made features, for the feature baselines, the ensemble and the study.

Every feature is finite, is scaled to suit a linear model as well as trees, and is named `group.feature`.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from cassubts.model.features.dynamics import early_dynamics
from cassubts.model.features.matrix import FeatureMatrix, grouped
from cassubts.model.features.repost import repost_network
from cassubts.model.features.side import categories_of, category_features, side_features, usable_inputs
from cassubts.model.features.topics import Topics
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Graphs
from cassubts.pipeline.shards.view import View
from cassubts.pipeline.task.protocol import SIDE_COLUMNS


def graph_features(graphs: Graphs, window: int) -> FeatureMatrix:
    """Return the `repost` and `dynamics` groups, whose columns are the same for every source, clock and window.

    Nodes and events from `window` on are left out, so a shorter window looks at the same cascades sooner.
    """
    nodes, events = (table.where(table["time"] < window) for table in (graphs.nodes, graphs.events))
    counted = events.where(events["counted"])
    columns = grouped(repost=repost_network(nodes, events), dynamics=early_dynamics(nodes, counted, window))
    return FeatureMatrix.of(columns, len(graphs))


@dataclass(frozen=True)
class Features:
    """All the features of a view, and the little about them that is learned from training queries."""

    inputs: list[str]
    """The columns of `View.queries` that are used."""
    topics: Topics | None
    typical: dict[str, float]
    """The training median of each feature made from `inputs`, which stands in for a missing value."""
    gappy: list[str]
    """The features that some training rows lack. Each gets a companion that says whether it is known."""
    categories: dict[str, list[str]] = field(default_factory=dict)
    """The values that get a feature each, for the inputs that are not numbers."""

    @classmethod
    def fit(cls, view: View) -> Self:
        """Learn from these queries, which are those of training."""
        cascades = view.queries
        inputs = usable_inputs(cascades)
        topics = Topics.fit(cascades["post_text"]) if "post_text" in inputs else None
        categories = categories_of(cascades, inputs)
        numbers = side_features(cascades, [name for name in inputs if name not in ("post_text", *categories)], None)
        known = {name: column[np.isfinite(column)] for name, column in numbers.items()}
        typical = {name: float(np.median(column)) if len(column) else 0.0 for name, column in known.items()}
        return cls(inputs, topics, typical, [name for name in known if len(known[name]) < len(cascades)], categories)

    def table(self, view: View) -> FeatureMatrix:
        """Return every feature of these queries."""
        values = None
        for places, graphs in view.chunks():
            part = graph_features(graphs, view.protocol.window)
            if values is None:
                values = np.empty((len(view), len(part.names)), np.float32)
            values[places] = part.values
        assert values is not None
        return FeatureMatrix(part.names, values).join(self.side_table(view.queries))

    def side_table(self, cascades: pl.DataFrame) -> FeatureMatrix:
        """Return the features that come from rows of `View.queries`: all but those of `graph_features`."""
        if missing := [name for name in self.inputs if name not in cascades.columns]:
            raise _lacking(missing, cascades)
        columns = side_features(cascades, [name for name in self.inputs if name not in self.categories], self.topics)
        columns |= category_features(cascades, self.categories)
        columns |= {f"{name}_known": np.isfinite(columns[name]) for name in self.gappy}
        columns |= {
            name: np.where(np.isfinite(columns[name]), columns[name], fill) for name, fill in self.typical.items()
        }
        return FeatureMatrix.of(columns, len(cascades))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(**{**fields, "topics": fields["topics"] and Topics(**fields["topics"])})


def _lacking(missing: list[str], cascades: pl.DataFrame) -> InputError:
    post = SIDE_COLUMNS["posts"]
    if columns := ", ".join(name.removeprefix(post) for name in missing if name.startswith(post)):
        if any(name.startswith(post) for name in cascades.columns):
            return InputError(f"The posts table lacks columns that the model was trained with: add {columns}.")
        return InputError(f"The model was trained with a posts table: give --posts, with the columns {columns}.")
    remedy = "--follows" if missing[0].startswith(SIDE_COLUMNS["follows"]) else "input that has it"
    return InputError(f"The model was trained with {missing[0]}, which these cascades lack: give {remedy}.")
