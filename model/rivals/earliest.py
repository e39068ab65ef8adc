"""The base of the rivals that read only a cascade's earliest events, in order."""

from typing import NamedTuple

import numpy as np

from cassubts.model.defaults import EarliestSettings
from cassubts.model.rivals.users import WithUsers
from cassubts.pipeline.ragged import Array, Graphs, Ragged, offsets_of
from cassubts.pipeline.shards.view import View


class Earliest(NamedTuple):
    """Node numbers are local to a cascade, and times are shares of the window."""

    nodes: Ragged
    """The users of those events: `user`, `time` and `parent`. One whose parent is not among them hangs off the root."""
    events: Ragged
    """`source`, `target` and `time`. The post comes first, whether or not the input has it."""
    edges: Ragged
    """The same columns for each distinct edge up to the last of those events, citer-to-citer edges included."""


class OnEarliestEvents(WithUsers):
    settings: EarliestSettings

    def survey(self, view: View, train: Array) -> None:
        super().survey(view, train)
        self.facts |= {"cap": "max_events", "capped": int((view.queries["observed"] > self.settings.max_events).sum())}

    def earliest(self, graphs: Graphs) -> Earliest:
        nodes, events, roots = graphs.nodes, graphs.events, graphs.nodes.offsets[:-1]
        repost = events["counted"] & ((events["source"] > 0) | (events["target"] > 0) | (events["time"] > 0))
        before = offsets_of(repost)
        in_time = before[:-1] - before[events.offsets[events.owner]] < self.settings.max_events - 1
        source, target = (events[end] + roots[events.owner] for end in ("source", "target"))
        read, kept = repost & in_time, np.zeros(len(nodes.owner), bool)
        kept[np.concatenate([roots, source[read], target[read]])] = True
        place = offsets_of(kept)
        number = np.where(kept, place[:-1] - place[roots[nodes.owner]], 0)

        def share(time: Array) -> Array:
            return (time / self.protocol.window).astype(np.float32)

        ends = Ragged(
            events.offsets, {"source": number[source], "target": number[target], "time": share(events["time"])}
        )
        reposts, parent = ends.where(read), number[nodes["parent"] + roots[nodes.owner]]
        users = Ragged(
            nodes.offsets, {"user": self.user_numbers(graphs), "time": share(nodes["time"]), "parent": parent}
        )
        with_posts = {name: np.insert(column, reposts.offsets[:-1], 0) for name, column in reposts.columns.items()}
        return Earliest(
            users.where(kept),
            Ragged(offsets_of(reposts.sizes + 1), with_posts),
            ends.where(events["first"] & in_time & kept[source] & kept[target]),
        )
