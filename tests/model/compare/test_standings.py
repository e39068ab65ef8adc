import numpy as np
import pytest

from cassubts.model.compare.standings import Standings
from cassubts.model.compare.tables import overview
from cassubts.model.compare.trials import Trial
from cassubts.model.target import targets
from cassubts.pipeline.shards import Shards


@pytest.fixture
def standings(shard_folder):
    """Return the standings of models with these squared errors, given for each seed."""
    shards = Shards(shard_folder)
    actual = targets(shards)[shards.rows("test")]

    def trial(model, seed, errors):
        errors = np.resize(errors, len(actual))
        return Trial("set", model, seed, metrics={"test": {"msle": errors.mean()}}, predicted=actual + errors**0.5)

    def standings(**models):
        trials = [trial(model, *each) for model, seeds in models.items() for each in enumerate(seeds)]
        return Standings("set", shards, trials)

    return standings


HARD = np.random.default_rng(0).exponential(5, 500) + 1


def test_a_small_steady_gap_is_found_because_the_cascades_are_paired(standings):
    table = standings(behind=[HARD + 0.01], ahead=[HARD])
    assert table.ranking == ["ahead", "behind"] and not table.level_with_best
    assert table.gap("behind", "ahead") == pytest.approx((0.01, 0.01, 0.01))


def test_a_gap_from_one_cascade_is_noise(standings):
    table = standings(ahead=[HARD], behind=[HARD + np.eye(500)[0] * 20])
    assert table.gap("behind", "ahead").value > 0.1 and table.level_with_best == ["behind"]


def test_a_gap_from_one_seed_is_noise(standings):
    table = standings(ahead=[2.0, 2.0, 2.0], behind=[1.9, 1.9, 2.8], last=[3.0])
    assert table.gap("behind", "ahead").value == pytest.approx(0.2)
    cells = [row[1] for row in overview([table], ["ahead", "behind", "last", "absent"]).rows]
    assert [cell.text for cell in cells] == ["2.000 ± 0.000", "† 2.200 ± 0.520", "3.000", "failed"]
    assert [cell.strong for cell in cells] == [True, False, False, False]
