from collections import defaultdict

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cassubts.model.interface import Fitting
from cassubts.model.rivals.ctcp import CTCP

# The first cascade's first ten events: parent, user and time. Then its tree of first reposts.
EVENTS = [("r", "r", 0), ("r", "a", 10), ("r", "b", 20), ("r", "c", 30), ("a", "d", 700), ("a", "e", 1900)]
EVENTS += [("a", "f", 1910), ("r", "b", 2000), ("r", "r", 2100), ("d", "h", 2500)]
PARENT = {"a": "r", "b": "r", "c": "r", "d": "a", "e": "a", "f": "a", "h": "d"}


def played(network, memory, at_once):
    """Return the states after `EVENTS`, worked one message at a time."""
    states = {kind: {user: own.chunk(2)[half] for user, own in memory.items()} for half, kind in enumerate("sr")}
    states["c"], seen = {"it": torch.zeros(3)}, defaultdict(int)
    updates = {"s": network.sender, "r": network.receiver, "c": network.cascade}
    for start in range(0, len(EVENTS), at_once):
        messages, turn = defaultdict(list), EVENTS[start : start + at_once]
        for parent, user, time in turn:
            known = [states["s"][parent], states["r"][user], states["c"]["it"]]
            for (kind, update), to in zip(updates.items(), (parent, user, "it"), strict=True):
                clock = torch.cos(update.frequency * (time - seen[to]) / 3600 + update.phase)
                messages[kind, to].append(update.message(update.hidden(torch.cat([*known, clock])).relu()))
        for (kind, to), sent in messages.items():
            states[kind][to] = updates[kind].cell(torch.stack(sent).mean(0), states[kind][to])
        seen |= {each: time for *users, time in turn for each in users}
    return states["s"], states["r"], states["c"]["it"]


def read(network, reader, sender, receiver):
    def slot(time):
        return network.slot.weight[time // 180]

    def state(lstm, x, user, before):
        g, c = torch.zeros(3), 0
        for other in before(user):
            child = user if PARENT.get(user) == other else other
            h_k, c_k = state(lstm, x, other, before)
            g_k = h_k + slot(min(time for _, each, time in EVENTS if each == child))
            g, c = g + g_k, c + (lstm.own_forget(x[user]) + lstm.heard_forget(g_k)).sigmoid() * c_k
        i, o, u = (lstm.own(x[user]) + lstm.heard(g)).chunk(3)
        c = c + i.sigmoid() * u.tanh()
        return o.sigmoid() * c.tanh(), c

    steps = torch.stack([sender[user] + slot(time) for _, user, time in EVENTS]) + network.position.weight
    root = state(reader.upward, receiver, "r", lambda user: [each for each in PARENT if PARENT[each] == user])[0]
    leaves = [state(reader.downward, sender, leaf, lambda user: PARENT.get(user, ""))[0] for leaf in "bcefh"]
    return [reader.lstm(steps)[0][-1], root, torch.stack(leaves).mean(0)]


@pytest.mark.parametrize("at_once", [1, 4])
def test_it_equals_the_equations_an_event_and_a_node_at_a_time(small, untrained, at_once):
    settings = {"max_events": 10, "events_at_once": at_once, "min_cascades": 1, "width": 3, "user_rate": 1}
    model, network, batch = untrained("ctcp", small, **settings)
    network.eval().memory.normal_(generator=torch.Generator().manual_seed(0))
    numbers = {user: number for number, user in enumerate(model.fitted["vocabulary"]["user"], 1)}
    sender, receiver, cascade = played(network, {user: network.memory[row] for user, row in numbers.items()}, at_once)
    vectors = {user: network.embedding.weight[row] for user, row in numbers.items()}
    dynamic = torch.cat([sender["d"], receiver["h"], cascade, *read(network, network.dynamic, sender, receiver)])
    static = torch.cat(read(network, network.static, vectors, vectors))
    network.dynamic_head, network.static_head = torch.nn.Identity(), torch.nn.ZeroPad1d((0, 9))
    assert_close(network(batch)[0], 0.9 * dynamic + 0.1 * network.static_head(static))


def test_training_remembers_the_mean_of_a_known_users_states_and_forecasting_nothing(small, untrained):
    _, network, batch = untrained("ctcp", small, min_cascades=2)
    states = torch.cat(network.play(batch, remember=False)[:2], 1)
    network.eval()(batch)
    assert not network.memory.any()
    network.train()(batch)
    assert_close(network.memory, torch.stack([torch.zeros(32), states[[1, 10]].mean(0)]))


def test_cascades_are_trained_on_in_time_order_and_only_those_of_train_are_remembered(prep):
    lines = [f"{name}\tr\t{1464750000 + name}\t{name + 1}\tr:0{' r/a:9' * name}\n" for name in range(10)]
    shards, rows = prep(lines), np.arange(8)[::-1]
    model = CTCP(CTCP.defaults.parse({"epochs": 2, "batch_size": 1}), shards.protocol, "cpu")
    sizes, loss = [], model.loss
    model.loss = lambda batch, wanted: sizes.append(len(batch["events"])) or loss(batch, wanted)
    model.fit(shards.view(rows), shards.labels(rows), Fitting())
    assert sizes == 2 * shards.cascades.filter(split="train")["observed"].to_list() == 2 * sorted(sizes[:7])

    network, kept, data = model.network.eval(), model.network.memory.clone(), model.on_device(shards.view())
    network.forget()
    for row in shards.rows("train"):
        network.remember(data.batch(np.array([row])))
    assert kept.any()
    assert_close(network.memory, kept)
