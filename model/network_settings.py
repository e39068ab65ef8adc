"""The settings of the neural models. They stand apart from the networks so that checking one does not import torch."""

from dataclasses import dataclass

from cassubts.model.settings import Count, Positive, Share, TrainerSettings, Width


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
    width: Width = 32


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
