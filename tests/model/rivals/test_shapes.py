"""Cascades of awkward shapes are scored, in tables of bounded size."""

import numpy as np
import polars as pl
import pytest

DICE = {"dice": np.random.default_rng(0).random((200, 10))}


@pytest.fixture
def awkward(prep):
    star = " ".join(f"r/{user}:{user % 3600}" for user in range(20_000))
    chain = " ".join(f"{user}/{user + 1}:{user // 2}" for user in range(5000))
    lines = [f"star\tr\t1464750000\t20001\tr:0 {star}\n", f"chain\t0\t1464750001\t5001\t0:0 {chain}\n"]
    return prep([*lines, "alone\tr\t1464750002\t1\tr:0\n"])


@pytest.mark.parametrize(
    ("name", "table", "rows", "capped"),
    [
        ("cascn", "nodes", [2, 5000, 1], 1),
        ("casseqgcn", "nodes", [9, 5000, 1], 1),
        ("deephawkes", "paths", [2, 64, 1], 1),
        ("deepcas", "walks", [2, 2, 1], None),
        ("casflow", "nodes", [100, 100, 1], 2),
        ("ctcp", "nodes", [100, 100, 1], 2),
    ],
)
def test_a_wide_star_a_long_chain_and_a_lone_post(awkward, untrained, name, table, rows, capped):
    model, network, batch = untrained(name, awkward, DICE)
    assert np.all(batch[table].sizes.numpy() <= rows)
    assert model.facts.get("capped") == capped
    assert network.eval()(batch).isfinite().all()
    alone = model.on_device(awkward.view([2])).batch(np.array([0]))
    assert network(alone)[0].allclose(network(batch)[2], atol=1e-5)


def test_the_cap_keeps_the_earliest_nodes(small, untrained):
    model, _, _ = untrained("casseqgcn", small, max_nodes=4)
    graphs = small.graphs(users=True)
    nodes = model.merged(graphs).nodes
    kept = pl.DataFrame({"user": graphs.users.gather(nodes["row"]), "copies": nodes["copies"]})
    assert kept.rows() == [("r", 1), ("a", 1), ("b", 2), ("d", 1), ("s", 1), ("a", 1), ("x", 1)]
    assert model.facts["capped"] == 1
