import numpy as np
import pytest
import torch

from cassubts.model.registry import choose_settings, model_class

# Leaves that merge (b and c; e and f), leaves that do not (g is late; h has two parents), a repeat, a self-repost,
# an edge each way between a and d, and a user who is in the other cascade too.
LINES = [
    "1\tr\t1464750000\t12\tr:0 r/a:10 r/b:20 r/c:30 r/a/d:700 r/a/e:1900 r/a/f:1910 r/b:2000 r/r:2100 "
    "r/a/d/h:2500 r/h:2600 r/a/d/a:3000 r/g:3500\n",
    "2\ts\t1464750100\t3\ts:0 s/a:5 s/a/x:3599\n",
]


@pytest.fixture
def small(prep):
    return prep(LINES)


@pytest.fixture
def untrained():
    """Return a model that has surveyed all of some shards, its network with large weights, and their batch."""

    def untrained(name, shards, fitted=(), **settings):
        model = model_class(name)(choose_settings(name, settings=settings), shards.protocol, "cpu")
        rows = np.arange(len(shards))
        model.fitted.update(fitted)
        model.survey(shards.view(), rows)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            network = model.build(1).requires_grad_(False)
            for weight in network.parameters():
                weight.normal_(0, 0.4)
        network.head = torch.nn.Identity()
        return model, network, model.on_device(shards.view()).batch(rows)

    return untrained


@pytest.fixture
def dense():
    """Return a cascade's adjacency matrix at the end of each part of the hour, and its nodes' times."""

    def dense(shards, cascade_id, parts):
        times = torch.tensor(shards.nodes().filter(cascade_id=cascade_id)["time"].to_list())
        adjacency = torch.zeros(parts, len(times), len(times))
        for _, source, target, time in shards.edges().filter(cascade_id=cascade_id).iter_rows():
            adjacency[time * parts // 3600 :, source, target] = 1
        return adjacency, times

    return dense
