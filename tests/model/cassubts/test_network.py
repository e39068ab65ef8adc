import networkx as nx
import numpy as np
import pytest
import torch
from torch.nn.functional import elu, leaky_relu

from benchmarks.simulate import FIRST_POST, simulate
from cassubts.model.cassubts import CasSubTS, Plus
from cassubts.model.registry import MODELS, choose_settings, model_class
from cassubts.pipeline.errors import InputError

ODD = [
    "a:0",
    "a:0 a/a:5 a/b:3000 a/b:3500",
    "a:0 a/b:10 a/b/a:20 a/c:30 a/b/c:900 a/x/y:1000 a/b:2000 a/d:2001 a/e:2002 a/e/f:3599 a/g:9000",
]


def line(name, entries):
    return f"{name}\ta\t{FIRST_POST}\t{len(entries.split())}\t{entries}\n"


def untrained(shards, kind=Plus):
    torch.manual_seed(0)
    model, rows = kind(kind.defaults, shards.protocol, "cpu"), np.arange(len(shards))
    data = model.on_device(shards.view())
    model.calibrate(data, rows, np.zeros((len(rows), 1)))
    return model.build(1).eval(), data.batch(rows)


def node_by_node(network, shards, row, summary):
    """The paper's equations on networkx graphs, with nothing merged or folded."""
    name, graphs = shards.cascades["cascade_id"][row], shards.graphs(np.array([row]), users=True)
    place = {user: number for number, user in enumerate(graphs.users)}

    def features(graph, user):
        time, depth = graphs.nodes["time"][place[user]] // 450, graphs.nodes["depth"][place[user]]
        values = [(2 * time + 1) / 8 - 1, depth, graph.in_degree(user), graph.out_degree(user)]
        return network.degree_maps(*torch.tensor(values, dtype=torch.float32).unsqueeze(1))[0]

    whole, gat, h = shards.to_networkx(name), network.gat, {}
    x = {user: features(whole, user) for user in whole}
    for user in whole:
        near = torch.stack([x[other] for other in {user, *nx.all_neighbors(whole, user)}])
        score = (x[user].unsqueeze(0) @ gat.query) @ gat.attend_query + (near @ gat.key) @ gat.attend_key
        h[user] = elu((leaky_relu(score, 0.2).softmax(1) * (near @ gat.value)).sum(1).mean(0))

    structure, steps = [], []
    for step in range(graphs.snapshots[0]):
        snapshot = shards.to_networkx(name, step)
        users = [user for user in snapshot if snapshot.degree(user)]
        total = (graphs.events["counted"] & (graphs.events["step"] <= step)).sum()
        counts = np.log1p([len(users), total, snapshot.size() / max(len(users), 1)]) - [2, 3, 0]
        mean, pooled = torch.zeros(len(h[next(iter(h))])), torch.zeros(network.degree_maps.width)
        if users:
            own = torch.stack([features(snapshot, user) for user in users])
            weight = network.node_attention(own)
            mean, pooled = torch.stack([h[user] for user in users]).mean(0), weight @ own / weight.sum()
        structure.append(mean)
        steps.append(torch.cat([pooled, torch.tensor(counts, dtype=torch.float32)]))
    steps = torch.stack(steps)
    time = [network.gru.onward(steps)[0], network.gru.backward(steps.flip(0))[0].flip(0)]
    channels = torch.cat([torch.stack(structure), *time], 1)
    gated = channels * network.gate(channels.mean(0), channels.amax(0))
    return network.head(torch.cat([gated.mean(0), gated[-1]]).unsqueeze(0), summary.unsqueeze(0))[0]


@pytest.mark.parametrize(
    ("sampling", "step"), [("window", None), ("window", "25m"), ("cumulative", None), ("count", 4)]
)
def test_merging_changes_nothing(prep, sampling, step):
    shards = prep([*simulate(3), *(line(f"odd{n}", each) for n, each in enumerate(ODD))], sampling=sampling, step=step)
    network, batch = untrained(shards)
    with torch.no_grad():
        plain = [node_by_node(network, shards, row, summary) for row, summary in enumerate(batch.values["summary"])]
        torch.testing.assert_close(network(batch), torch.stack(plain), atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("sampling", ["window", "cumulative", "count"])
def test_tables_stay_small_on_a_large_star(prep, sampling):
    star = "a:0 " + " ".join(f"a/{user}:{user % 3600}" for user in range(5000))
    _, batch = untrained(prep([line(1, star)], sampling=sampling))
    assert sum(map(len, batch.tables.values())) < 8 * (len(batch["snapshots"]) + 16)
    assert batch["snapshots"]["total"][-1] == 5001


def test_the_summary_counts_entries_from_each_moment_on(prep):
    _, batch = untrained(prep([line(1, ODD[2])]))
    summary = batch.values["summary"][0].numpy()
    np.testing.assert_allclose(2 ** summary[:10] - 1, [1, 1, 1, 4, 6, 6, 10, 8, 8, 4], atol=1e-4)
    np.testing.assert_allclose(summary[10:], [np.sin(2 * np.pi / 3), -0.5], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "gone"),
    [("gat", {"gat"}), ("gru", {"gru", "node_attention"}), ("se", {"gate"}), ("node-attention", {"node_attention"})],
)
def test_an_ablation_leaves_out_its_part(prep, name, gone):
    shards = prep(simulate(3))
    whole, ablated = (untrained(shards, kind)[0] for kind in (CasSubTS, model_class(f"cassubts-no-{name}")))
    assert dict(whole.named_children()).keys() - dict(ablated.named_children()).keys() == gone


@pytest.mark.parametrize("name", [name for name in MODELS if name.startswith("cassubts") and name != "cassubts-plus"])
def test_the_papers_model_gets_no_summary(prep, name):
    network, batch = untrained(prep(simulate(3)), model_class(name))
    assert not batch.values
    assert not list(network.buffers())


def test_one_branch_must_stay():
    with pytest.raises(InputError, match="no branch left"):
        choose_settings("cassubts-no-gat", settings={"gru": "false"})
