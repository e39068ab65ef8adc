"""Our models' settings. They stand apart from the models so that checking one imports neither torch nor xgboost."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import msgspec

from cassubts.model.settings import Count, Positive, Settings, Share, TrainerSettings, Width


@dataclass(frozen=True)
class CasSubTSSettings(TrainerSettings):
    time_steps: Width = 8
    """A node's adoption time is known to this many parts of the window. Fewer merge more nodes."""
    degree_size: Width = 4
    """The outputs of each degree map."""
    heads: Width = 4
    width: Width = 16
    """The channels of the structure branch, and of each direction of the GRU."""
    dropout: Share = 0.1
    gat: bool = True
    gru: bool = True
    se: bool = True
    node_attention: bool = True
    summary: bool = False
    """Not in the paper: the head also gets twelve counts, and corrects a ridge regression on them."""

    def __post_init__(self) -> None:
        if not (self.gat or self.gru):
            raise ValueError("with gat and gru both off, CasSubTS has no branch left")


@dataclass(frozen=True)
class DeepSettings(TrainerSettings):
    learning_rate: Positive = 0.01
    width: Width = 64


@dataclass(frozen=True)
class GraphSettings(TrainerSettings):
    learning_rate: Positive = 0.01
    snapshots: Width = 8
    """The equal parts into which the window is cut."""
    max_nodes: Count = 5000
    """The most nodes of a cascade that are read, counted after merging: the earliest."""
    width: Width = 32


@dataclass(frozen=True)
class CasCNSettings(GraphSettings):
    order: Width = 2
    """The number of Chebyshev terms."""


@dataclass(frozen=True)
class VocabularySettings(TrainerSettings):
    learning_rate: Positive = 0.01
    min_cascades: Count = 5
    """A user has a vector of their own if they are in this many training cascades."""
    max_users: Count = 20_000
    """The most who do: the most frequent."""


@dataclass(frozen=True)
class UserSettings(VocabularySettings):
    user_size: Width = 16
    user_rate: Positive = 0.1
    """User vectors learn at this share of the learning rate. The authors' code, too, gives them a rate of their own."""


@dataclass(frozen=True)
class DeepCasSettings(UserSettings):
    walks: Width = 200
    walk_length: Width = 10
    width: Width = 16


@dataclass(frozen=True)
class DeepHawkesSettings(UserSettings):
    intervals: Width = 6
    """The equal parts of the window, each with its own decay."""
    max_depth: Width = 64
    width: Width = 32


@dataclass(frozen=True)
class EarliestSettings(VocabularySettings):
    max_events: Width = 100
    """The most events of a cascade that are read, the post included: the earliest."""


@dataclass(frozen=True)
class CasFlowSettings(EarliestSettings):
    user_size: Width = 16
    """The width of the global embedding."""
    width: Width = 16
    """The units of each GRU. The first of the main path has twice as many, and the latent vectors half as many."""
    flows: Width = 9


@dataclass(frozen=True)
class CTCPSettings(EarliestSettings):
    width: Width = 16
    """The size of every state and embedding."""
    events_at_once: Width = 20
    """How many of a cascade's events update the states together, with the messages to one state averaged."""
    user_rate: Positive = 0.1
    dropout: Share = 0.6
    """On the learned user vectors."""


@dataclass(frozen=True)
class LinearSettings(Settings):
    ridge: Positive | None = None
    """None: the power of ten, from 1 to 100,000, that does best on `val`."""


@dataclass(frozen=True)
class XGBoostSettings(Settings):
    ranges: ClassVar = {"learning_rate": (0.005, 0.3), "depth": (2, 8), "min_leaf": (1.0, 100.0)}

    rounds: Count = 1500
    """The most trees."""
    learning_rate: Positive = 0.02
    depth: Width = 3
    min_leaf: Positive = 10


@dataclass(frozen=True)
class EnsembleSettings(Settings):
    """Each switch turns off one part, to show what it gains."""

    history: bool = True
    """Learn from who took part, and at any age from what else was happening."""
    drift: bool = True
    """At any age, correct forecasts by the errors on cascades that have reached the horizon since training."""
    curve: bool = True
    """Learn the growth up to several moments, and not just up to the horizon."""
    process: bool = True
    """Add a Gaussian process at a fixed window."""
    network: bool = True
    """Let the networks vote on the mean. They give the distribution its shape either way."""
    epochs: Count = 30
    most_cascades: Annotated[int, msgspec.Meta(ge=10, le=10**9)] = 100_000
    """Of more training cascades, the latest are used."""


DEFAULTS = {
    "cassubts": CasSubTSSettings(),
    "cassubts-no-gat": CasSubTSSettings(gat=False),
    "cassubts-no-gru": CasSubTSSettings(gru=False),
    "cassubts-no-se": CasSubTSSettings(se=False),
    "cassubts-no-node-attention": CasSubTSSettings(node_attention=False),
    "cassubts-plus": CasSubTSSettings(summary=True),
    **dict.fromkeys(("mean", "szabo-huberman", "hawkes"), Settings()),
    "feature-linear": LinearSettings(),
    "feature-deep": DeepSettings(),
    "xgboost": XGBoostSettings(),
    "deepcas": DeepCasSettings(),
    "deephawkes": DeepHawkesSettings(),
    "cascn": CasCNSettings(),
    "casseqgcn": GraphSettings(),
    "casflow": CasFlowSettings(),
    "ctcp": CTCPSettings(),
    "ensemble": EnsembleSettings(),
}
"""The `defaults` of each model's class, by the model's name."""
