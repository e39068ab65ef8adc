"""CTCP: states of users and cascades that every event updates, read by an LSTM and two Tree-LSTMs.

Lu, Ji, Yu, Sun, Du and Zhu, "Continuous-Time Graph Learning for Cascade Popularity Prediction", IJCAI 2023.
docs/rivals.md lists the departures. An event from user u to user v in cascade c updates three states, u's as a sender,
v's as a receiver and c's, each with its own MLP and GRU cell:

    m = MLP([sender_u ‖ receiver_v ‖ state_c ‖ cos(w Δt + b)]),  state' = GRU(mean of its messages, state)
    read(x) = [LSTM(x + time + position) over the events ‖ Tree-LSTM to the root ‖ Tree-LSTM to the leaves]
    y = 0.9 MLP([the last event's three states ‖ read(states)]) + 0.1 MLP(read(learned user vectors))

A cascade starts from the users' states in the memory, which holds only the windows of earlier training cascades, and
plays its own events on a copy. So a whole batch runs side by side, and no forecast depends on another.
"""

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from cassubts.model.defaults import CTCPSettings
from cassubts.model.interface import Fitting
from cassubts.model.neural.batch import Batch, Encoded, RaggedTensors
from cassubts.model.neural.layers import perceptron, tanh, weighted_sum
from cassubts.model.neural.recurrent import Levels
from cassubts.model.neural.trainer import Remembering
from cassubts.model.rivals.earliest import OnEarliestEvents
from cassubts.model.rivals.users import UNKNOWN, SlowEmbedding
from cassubts.pipeline.ragged import Graphs, Ragged
from cassubts.pipeline.shards.view import Labels, View

FREQUENCIES = 16
SLOTS = 20
DYNAMIC_SHARE = 0.9


class CTCP(OnEarliestEvents):
    defaults = CTCPSettings()
    settings: CTCPSettings

    def fit(self, view: View, labels: Labels, fitting: Fitting) -> None:
        order = np.argsort((view.queries["posted"] + view.queries["age"]).to_numpy(), kind="stable")
        super().fit(view.take(order), labels.take(order), fitting)

    def encode(self, graphs: Graphs, cascades: pl.DataFrame) -> Encoded:
        nodes, events, _ = self.earliest(graphs)
        root = nodes.offsets[nodes.owner]
        parent, above, depth = nodes["parent"] + root, np.arange(len(root)), np.zeros(len(root), np.int64)
        while (below_root := above != root).any():
            depth, above = depth + below_root, parent[above]
        leaf = np.bincount(parent[depth > 0], minlength=len(root)) == 0
        share = (leaf / nodes.total(leaf)[nodes.owner]).astype(np.float32)
        position = np.arange(len(events.owner)) - events.offsets[events.owner]
        return {
            "nodes": Ragged(nodes.offsets, {**nodes.columns, "depth": depth, "leaf_share": share}),
            "events": Ragged(events.offsets, {**events.columns, "position": position}),
        }

    def build(self, outputs: int) -> nn.Module:
        return Network(len(self.fitted["vocabulary"]), self.settings, outputs)


class Network(Remembering):
    memory: Tensor
    """Each user's states as a sender and as a receiver, side by side."""

    def __init__(self, users: int, settings: CTCPSettings, outputs: int) -> None:
        super().__init__()
        self.width = width = settings.width
        self.events_at_once = settings.events_at_once
        self.register_buffer("memory", torch.zeros(users + 1, 2 * width))
        self.sender, self.receiver, self.cascade = (Update(width) for _ in range(3))
        self.embedding, self.dropout = SlowEmbedding(users, width, settings.user_rate), nn.Dropout(settings.dropout)
        self.slot, self.position = nn.Embedding(SLOTS, width), nn.Embedding(settings.max_events, width)
        for embedding in (self.slot, self.position):
            nn.init.normal_(embedding.weight, std=0.1)
        self.dynamic, self.static = Reader(width), Reader(width)
        self.dynamic_head, self.static_head = (
            perceptron(6 * width, width, outputs),
            perceptron(3 * width, width, outputs),
        )

    def forward(self, batch: Batch) -> Tensor:
        nodes, events = batch["nodes"], batch["events"]
        sender, receiver, cascade = self.play(batch, remember=self.training)
        tree = Levels.of_trees(nodes["depth"], nodes.pointing("parent", nodes))
        timing = self.slot(_slot(events["time"])) + self.position(events["position"])
        context = batch, tree, timing, self.slot(_slot(nodes["time"]))
        source, target = (events.pointing(end, nodes)[events.offsets[1:] - 1] for end in ("source", "target"))
        dynamic = torch.cat([sender[source], receiver[target], cascade, self.dynamic(sender, receiver, *context)], 1)
        vectors = self.dropout(self.embedding(nodes["user"]))
        static = self.static(vectors, vectors, *context)
        return DYNAMIC_SHARE * self.dynamic_head(dynamic) + (1 - DYNAMIC_SHARE) * self.static_head(static)

    def forget(self) -> None:
        self.memory.zero_()

    def remember(self, batch: Batch) -> None:
        self.play(batch, remember=True)

    def play(self, batch: Batch, remember: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Return each node's states as a sender and as a receiver, and each cascade's, after the batch's events."""
        nodes, events = batch["nodes"], batch["events"]
        sender, receiver = self.memory.index_select(0, nodes["user"]).chunk(2, 1)
        cascade, seen = sender.new_zeros(len(batch), self.width), sender.new_zeros(len(nodes))
        turn = events["position"] // self.events_at_once
        order, sizes = turn.argsort(stable=True), turn.bincount().tolist()
        columns = events.pointing("source", nodes), events.pointing("target", nodes), events.owner, events["time"]
        for source, target, owner, time in zip(*(column[order].split(sizes) for column in columns), strict=True):
            known = [sender.index_select(0, source), receiver.index_select(0, target), cascade.index_select(0, owner)]
            sender = self.sender(sender, source, known, time - seen[source])
            receiver = self.receiver(receiver, target, known, time - seen[target])
            cascade = self.cascade(cascade, owner, known, time)
            seen = seen.scatter_reduce(0, source, time, "amax").scatter_reduce(0, target, time, "amax")
        if remember:
            users, which = nodes["user"].unique(return_inverse=True)
            self.memory[users] = _means(torch.cat([sender, receiver], 1).detach(), which, len(users))
            self.memory[UNKNOWN] = 0
        return sender, receiver, cascade


def _slot(time: Tensor) -> Tensor:
    return (time * SLOTS).long().clamp(max=SLOTS - 1)


class Update(nn.Module):
    """Sends each event's message to one row of a table of states, and returns the new table."""

    def __init__(self, width: int) -> None:
        super().__init__()
        inputs = 3 * width + FREQUENCIES
        self.frequency = nn.Parameter(torch.logspace(0, 2, FREQUENCIES))
        self.phase = nn.Parameter(torch.zeros(FREQUENCIES))
        self.hidden, self.message = nn.Linear(inputs, inputs // 2), nn.Linear(inputs // 2, width)
        self.cell = nn.GRUCell(width, width)

    def forward(self, states: Tensor, to: Tensor, known: list[Tensor], elapsed: Tensor) -> Tensor:
        clock = torch.addcmul(self.phase, elapsed.unsqueeze(1), self.frequency).cos()
        hidden = self.hidden(torch.cat([*known, clock], 1)).relu_()
        rows, which = to.unique(return_inverse=True)
        message = self.message(_means(hidden, which, len(rows)))  # linear, so it may follow the mean
        return states.index_copy(0, rows, self.cell(message, states.index_select(0, rows)))


class Reader(nn.Module):
    """An LSTM over the events and a Tree-LSTM in each direction: two of [nodes, width] -> [cascades, 3 width]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm, self.upward, self.downward = nn.LSTM(width, width), TreeLSTM(width), TreeLSTM(width)

    def forward(
        self, sender: Tensor, receiver: Tensor, batch: Batch, tree: Levels, timing: Tensor, edge: Tensor
    ) -> Tensor:
        nodes, events = batch["nodes"], batch["events"]
        leaves = self.downward.to_leaves(sender, edge, tree)
        return torch.cat(
            [
                self._last(sender.index_select(0, events.pointing("target", nodes)) + timing, events),
                self.upward.to_roots(receiver, edge, tree),
                weighted_sum(leaves, nodes["leaf_share"][tree.rows], nodes.owner[tree.rows], len(batch)),
            ],
            1,
        )

    def _last(self, x: Tensor, events: RaggedTensors) -> Tensor:
        steps, cascades = np.diff(events.bounds).max(), len(events.sizes)
        place = events["position"] * cascades + events.owner
        padded = x.new_zeros(steps * cascades, x.shape[1]).index_copy(0, place, x).view(steps, cascades, -1)
        return self.lstm(padded)[0].flatten(0, 1).index_select(0, place[events.offsets[1:] - 1])


class TreeLSTM(nn.Module):
    """The child-sum Tree-LSTM. Node j hears g_k = h_k + e_k from each node k before it, e being their edge's time.

    i, o, u = W x_j + U Σ g_k        f_k = σ(W_f x_j + U_f g_k)
    c_j = σ(i) tanh(u) + Σ f_k c_k        h_j = σ(o) tanh(c_j)

    `x` is [nodes, width], and so is `edge`, which has the edge from each node's parent.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own, self.heard = nn.Linear(width, 3 * width), nn.Linear(width, 3 * width, bias=False)
        self.own_forget, self.heard_forget = nn.Linear(width, width), nn.Linear(width, width, bias=False)

    def to_roots(self, x: Tensor, edge: Tensor, tree: Levels) -> Tensor:
        """Return the state of each root."""
        levels = self._by_level(x, edge, tree)
        h, c = _cell(levels[-1][0], 0)
        for (gates, forget, _, _), (_, _, time, parent) in zip(levels[-2::-1], levels[:0:-1], strict=True):
            heard, blank = h + time, torch.zeros_like(forget)
            kept = (forget.index_select(0, parent) + self.heard_forget(heard)).sigmoid() * c
            h, c = _cell(gates + self.heard(blank.index_add(0, parent, heard)), blank.index_add(0, parent, kept))
        return h

    def to_leaves(self, x: Tensor, edge: Tensor, tree: Levels) -> Tensor:
        """Return the state of every node, in the order of `tree.rows`."""
        levels = self._by_level(x, edge, tree)
        h, c = _cell(levels[0][0], 0)
        states = [h]
        for gates, forget, time, parent in levels[1:]:
            heard = h.index_select(0, parent) + time
            kept = (forget + self.heard_forget(heard)).sigmoid() * c.index_select(0, parent)
            h, c = _cell(gates + self.heard(heard), kept)
            states.append(h)
        return torch.cat(states)

    def _by_level(self, x: Tensor, edge: Tensor, tree: Levels) -> list[tuple[Tensor, ...]]:
        assert tree.parents is not None
        x, edge = x.index_select(0, tree.rows), edge.index_select(0, tree.rows)
        parts = (each.split(tree.sizes) for each in (self.own(x), self.own_forget(x), edge))
        return list(zip(*parts, tree.parents, strict=True))


def _cell(gates: Tensor, kept: Tensor | int) -> tuple[Tensor, Tensor]:
    admit, show, candidate = gates.chunk(3, 1)
    c = admit.sigmoid() * tanh(candidate) + kept
    return show.sigmoid() * tanh(c), c


def _means(rows: Tensor, group: Tensor, groups: int) -> Tensor:
    return weighted_sum(rows, 1 / group.bincount()[group], group, groups)
