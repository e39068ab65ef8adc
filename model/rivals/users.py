"""The base of the rivals that embed users. The vocabulary comes from `train`, and all other users share one vector."""

import polars as pl
from torch import Tensor, nn

from cassubts.model.defaults import VocabularySettings
from cassubts.model.neural import Neural
from cassubts.pipeline.ragged import Array, Graphs
from cassubts.pipeline.shards.view import View

UNKNOWN = 0


class WithUsers(Neural):
    reads_users = True
    settings: VocabularySettings

    def survey(self, view: View, train: Array) -> None:
        users = pl.concat(graphs.users for _, graphs in view.take(train).chunks(True) if graphs.users is not None)
        counts = users.drop_nulls().value_counts().filter(pl.col("count") >= self.settings.min_cascades)
        frequent = counts.sort("count", "user", descending=[True, False]).head(self.settings.max_users)
        self.fitted["vocabulary"] = frequent.select("user")
        self.facts["users"] = len(frequent)

    def user_numbers(self, graphs: Graphs) -> Array:
        """Return each node's row in `embedding`."""
        assert graphs.users is not None
        known = self.fitted["vocabulary"].with_row_index("number", UNKNOWN + 1)
        found = graphs.users.to_frame("user").join(known, "user", "left", maintain_order="left")
        return found["number"].fill_null(UNKNOWN).cast(pl.Int32).to_numpy()


class SlowEmbedding(nn.Embedding):
    """The unknown user is the zero vector, near which the others start and to which the L2 penalty draws them.

    Adam's steps do not depend on the gradient's size, so scaling the output scales the learning rate.
    """

    def __init__(self, users: int, size: int, rate: float) -> None:
        super().__init__(users + 1, size, padding_idx=UNKNOWN)
        self.weight.data *= 0.01
        self.rate = rate

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input) * self.rate
