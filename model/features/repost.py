"""The repost network: each cascade's own graph inside the window. An edge points from a user to their reposter."""

import numpy as np

from cassubts.model.features.matrix import Columns, log_count
from cassubts.pipeline.ragged import Array, Ragged


def repost_network(nodes: Ragged, events: Ragged) -> Columns:
    from cassubts.pipeline.stages.centrality import centrality  # loads scipy, which no any-age forecast needs

    start = nodes.offsets[events.owner[events["first"]]]
    source, target = (events[end][events["first"]] + start for end in ("source", "target"))
    measures = centrality(target, source, nodes.offsets)  # reversed, so that rank flows to those who are reposted
    measures["in"], measures["out"] = measures["out"], measures["in"]
    return {
        **_influence(nodes, measures),
        **_size(nodes, events),
        **_fan_out(nodes, measures["out"]),
        **_depth(nodes, measures["in"]),
    }


def _influence(nodes: Ragged, measures: Columns) -> Columns:
    """The five measures of Cao, Liu and Xu (2021) for the poster, and the rank of the strongest reposter."""
    poster = {name: values[nodes.offsets[:-1]] for name, values in measures.items()}
    return {
        **{f"poster_{name}": values if name == "pagerank" else log_count(values) for name, values in poster.items()},
        "hub_pagerank": nodes.largest(measures["pagerank"] * (nodes["depth"] > 0)),
    }


def _size(nodes: Ragged, events: Ragged) -> Columns:
    counted = np.maximum(events.total(events["counted"]), 1)
    edges, links = events.total(events["first"]), events.total(~events["counted"])
    return {
        "nodes": log_count(nodes.sizes),
        "edges": log_count(edges),
        "links": log_count(links),
        "nodes_per_entry": nodes.sizes / counted,
        "edges_per_node": log_count(edges / nodes.sizes),
        "self_reposts": log_count(events.total(events["source"] == events["target"])),
    }


def _fan_out(nodes: Ragged, out_degree: Array) -> Columns:
    """Whether the poster, a few hubs or many users did the spreading."""
    poster, edges = out_degree[nodes.offsets[:-1]], np.maximum(nodes.total(out_degree), 1)
    reposters = out_degree.copy()
    reposters[nodes.offsets[:-1]] = 0
    ranked = -np.sort((nodes.owner << 32) - reposters) & (2**32 - 1)  # falling, within each cascade
    spreaders = nodes.total(out_degree > 0)
    share = out_degree / edges[nodes.owner]
    return {
        **{f"hub_{place + 1}": log_count(nodes.nth(ranked, place)) for place in range(3)},
        "hub_share": nodes.nth(ranked, 0) / edges,
        "poster_share": poster / edges,
        "spreaders": log_count(spreaders),
        "spreader_share": spreaders / nodes.sizes,
        "entropy": -nodes.total(share * np.log2(share + (share == 0))),
    }


def _depth(nodes: Ragged, in_degree: Array) -> Columns:
    depth = nodes["depth"]
    return {
        "depth": log_count(nodes.largest(depth)),
        "mean_depth": log_count(nodes.mean(depth)),
        "share_past_depth_1": nodes.mean(depth > 1),
        "share_past_depth_2": nodes.mean(depth > 2),
        "share_with_several_sources": nodes.mean(in_degree > 1),
        "most_sources": log_count(nodes.largest(in_degree)),
    }
