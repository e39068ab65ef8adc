"""What the three feature baselines see: the structural and temporal features, and when the post was made.

Post content, the following network and a source's own context are left out, as they are for the other rivals.
"""

import numpy as np
import polars as pl

from cassubts.model.features import graph_features
from cassubts.model.features.matrix import FeatureMatrix
from cassubts.model.features.side import side_features
from cassubts.pipeline.ragged import Array, Graphs
from cassubts.pipeline.shards.view import View


def features(graphs: Graphs, cascades: pl.DataFrame, window: int) -> Array:
    """Return [cascades, features] for one shard."""
    moment = cascades.select("^(hour|weekday)$").fill_null(0)  # sources that count in years or steps have neither
    posted = side_features(moment, moment.columns, None)
    return graph_features(graphs, window).join(FeatureMatrix.of(posted, len(graphs))).values


def features_of(view: View) -> Array:
    """Return [queries, features]."""
    parts = [(places, features(graphs, view.queries[places], view.protocol.window)) for places, graphs in view.chunks()]
    found, values = map(np.concatenate, zip(*parts, strict=True))
    return values[np.argsort(found)]
