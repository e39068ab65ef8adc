"""The features that need nothing but the cascades themselves."""

from cassubts.model.features.dynamics import early_dynamics
from cassubts.model.features.repost import repost_network
from cassubts.model.features.table import Table, grouped
from cassubts.pipeline.ragged import Graphs


def graph_features(graphs: Graphs, window: int) -> Table:
    """Return the `repost` and `dynamics` groups, whose columns are the same for every source, clock and window.

    Nodes and events from `window` on are left out, so a shorter window looks at the same cascades sooner.
    """
    nodes, events = (table.where(table["time"] < window) for table in (graphs.nodes, graphs.events))
    entries = events.where(events["counted"])
    columns = grouped(repost=repost_network(nodes, events), dynamics=early_dynamics(nodes, entries, window))
    return Table.of(columns, len(graphs))
