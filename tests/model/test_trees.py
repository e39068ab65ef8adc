from contextlib import nullcontext

import numpy as np
import pytest
import xgboost

from cassubts.model.trees import Trees, TreeSettings
from cassubts.pipeline.errors import InputError

QUICK = TreeSettings(rounds=120, patience=10, learning_rate=0.2)


def sample(seed, signal=1):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(400, 3))
    return x, signal * 3 * (x[:, 0] > 0) + rng.normal(0, 0.1, 400)


def test_trees_learn_a_step_and_survive_storage():
    trees, (x, y) = Trees.fit(*sample(0), sample(1), QUICK), sample(2)
    assert np.mean((trees.predict(x) - y) ** 2) < 0.1 * y.var()
    assert np.array_equal(Trees.from_array(trees.to_array()).predict(x), trees.predict(x))


def test_val_stops_the_fitting_of_noise():
    assert len(Trees.fit(*sample(0, signal=0), sample(1, signal=0), QUICK)) < 20
    assert len(Trees.fit(*sample(0, signal=0), None, QUICK)) == 120


@pytest.mark.parametrize(
    ("release", "outputs", "remedy"), [((3, 1), 1, None), ((3, 1), 2, "cascade-train"), ((9, 0), 1, "upgrade")]
)
def test_trees_of_a_release_that_would_be_misread_are_refused(release, outputs, remedy):
    x, y = sample(0)
    stored = Trees.fit(x, np.squeeze(np.tile(y, (outputs, 1)).T), None, QUICK).to_array().copy()
    assert ".".join(map(str, stored[-6::2])) == xgboost.__version__
    stored[[-6, -4]] = release
    with pytest.raises(InputError, match=remedy) if remedy else nullcontext():
        assert len(Trees.from_array(stored)) == 120
