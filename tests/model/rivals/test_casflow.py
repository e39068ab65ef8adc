import networkx as nx
import numpy as np
import torch
from scipy.linalg import expm
from torch.testing import assert_close

from cassubts.model.rivals.casflow import PlanarFlows, global_embedding
from cassubts.pipeline.ragged import neighbours

# The first cascade's first eight events: parent, user and time. The last repeats an edge.
EVENTS = [("r", "r", 0), ("r", "a", 10), ("r", "b", 20), ("r", "c", 30), ("a", "d", 700), ("a", "e", 1900)]
EVENTS += [("a", "f", 1910), ("r", "b", 2000)]


def test_an_event_gets_its_time_and_its_users_wavelets_in_the_graph_of_the_earliest_events(small, untrained):
    model, network, batch = untrained("casflow", small, max_events=8)
    graph = nx.Graph([(parent, user, {"weight": 1 - time / 3600}) for parent, user, time in EVENTS[1:-1]])
    laplacian, waves = nx.normalized_laplacian_matrix(graph).toarray(), []
    for share in (0.95, 0.80):
        heat = expm(np.log(share) * np.sqrt(7 / 2) * laplacian)
        heat[heat < 1e-4 / 7] = 0
        waves += [wave(u * heat).mean(0) for u in np.linspace(0, 100, 10) for wave in (np.cos, np.sin)]
    expected = np.column_stack(waves)[[list(graph).index(user) for _, user, _ in EVENTS]]
    expected[:, 0] = [1 - time / 3600 for _, _, time in EVENTS]
    network.norm = torch.nn.Identity()
    np.testing.assert_allclose(network.inputs(batch)[:8, :40], expected, atol=1e-4)
    assert batch["events"].sizes.tolist() == [8, 3]
    assert model.facts["capped"] == 1


def test_the_global_embedding_factorises_log_transitions_less_log_noise():
    graph = nx.gnm_random_graph(12, 30, seed=0)
    adjacency = nx.to_numpy_array(graph)
    walk = adjacency / adjacency.sum(1, keepdims=True)
    noise = walk.sum(0) ** 0.75
    left, strength, _ = np.linalg.svd(np.log(np.where(adjacency, walk / (noise / noise.sum()), 1)))
    expected = left[:, :4] * np.sqrt(strength[:4])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    found = global_embedding(*neighbours(*np.array(graph.edges).T), 13, 4)
    np.testing.assert_allclose(found[:12] @ found[:12].T, expected @ expected.T, atol=1e-5)
    assert not found[12].any()


def test_the_global_graph_has_only_the_windows_of_training_cascades(prep, untrained):
    lines = ["1\ta\t1464750000\t4\ta:0 a/b:1 a/b/c:2 {}\n", "2\ta\t1464750100\t3\ta:0 a/c:5 a/c/b:6\n"]
    early, late = (prep([lines[0].format(event), lines[1]]) for event in ("a/b/c:3", "a/c:3600"))
    model, _, _ = untrained("casflow", early, min_cascades=1)
    both = model.fitted["global"]
    for shards in (early, late):
        model.survey(shards.view(), np.array([0]))
        expected = global_embedding(*neighbours(np.array([1, 2]), np.array([2, 3])), 4, 16)
        np.testing.assert_array_equal(model.fitted["global"], expected)
    assert not np.allclose(both, expected)


def test_the_flows_give_the_log_determinant_of_their_jacobian():
    torch.manual_seed(0)
    flows, z = PlanarFlows(3, 9), torch.randn(1, 3)
    jacobian = torch.autograd.functional.jacobian(lambda z: flows(z)[0], z).view(3, 3)
    assert_close(flows(z)[1][0], jacobian.logdet(), atol=1e-4, rtol=1e-4)


def test_the_forecast_and_the_penalty_equal_the_equations_a_cascade_at_a_time(small, untrained):
    _, network, batch = untrained("casflow", small, min_cascades=1, width=4)
    predicted, penalty = network.eval()(batch, with_penalty=True)

    def encoded(layer, x):
        mean, log_variance = (x @ layer.weight.T + layer.bias).chunk(2, -1)
        normal = torch.distributions.Normal(mean, (log_variance / 2).exp())
        return mean, torch.distributions.kl_divergence(normal, torch.distributions.Normal(0, 1)).mean(-1)

    of_events, of_cascades = [], []
    for row, x in enumerate(network.inputs(batch).split([13, 3])):
        nodes, node_divergence = encoded(network.node_encoder, x)
        z, divergence = encoded(network.cascade_encoder, network.cascade_gru(nodes)[1])
        z, log_determinant = network.flows(z)
        assert_close(predicted[row], torch.cat([z[0], *network.second(network.first(x)[0])[1]]))
        decoded = network.cascade_decoder(network.decoder_gru(z.expand(len(x), -1))[0])
        errors = (network.node_decoder(nodes) - x).square().mean(1) + (decoded - nodes).square().mean(1)
        of_events.append(errors + node_divergence)
        of_cascades.append(divergence - 0.1 * log_determinant)
    assert_close(penalty, torch.cat(of_events).mean() + torch.cat(of_cascades).mean())


def test_it_trains_on_a_batch_of_one_lone_post(prep, untrained):
    _, network, batch = untrained("casflow", prep(["1\tr\t1464750000\t1\tr:0\n"]))
    assert network.train()(batch, with_penalty=True)[1].isfinite()
