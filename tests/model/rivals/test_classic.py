import numpy as np
import pytest

from cassubts.model.rivals.classic import Hawkes
from cassubts.model.run import train


def star(name, times):
    events = " ".join(f"r/{user}:{time}" for user, time in enumerate(times))
    return f"{name}\tr\t{1464750000 + name}\t{len(times) + 1}\tr:0 {events}\n"


def test_szabo_huberman_finds_the_multiple(prep, tmp_path):
    shards = prep(star(size, [9] * (size - 1) + [5000] * 3 * size) for size in range(2, 40))
    run = train(shards, "szabo-huberman", out=tmp_path / "run")
    assert run.metrics["facts"]["factor"] == pytest.approx(3, rel=0.01)


def test_hawkes_follows_its_equations_event_by_event(prep):
    times = [75, 75, 1575, 3525]  # the middles of parts of the window
    shards = prep([star(1, times)])
    model = Hawkes(Hawkes.defaults, shards.protocol).restore(Hawkes.start | {"recency": 0})

    def spent(until):
        return sum(w * (1 - (1 + (until - t) / 1800) ** -0.5) for t, w in [(0, 5), *((time, 1) for time in times)])

    p = (4 + 0.5) / (spent(3600) + 1)
    growth = p * (spent(86_400) - spent(3600)) / (1 - 0.3 / 1.3 * min(p, 1))
    assert model.predict(shards.view(), [86_400]).mean.item() == pytest.approx(np.log2(1 + growth))
