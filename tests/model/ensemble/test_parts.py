import numpy as np
import pytest

from cassubts.model.ensemble.boosting import Boosting, Forest
from cassubts.model.ensemble.curve import between_marks, marks_of
from cassubts.model.ensemble.explain import Explainer
from cassubts.model.ensemble.inputs import SPAN
from cassubts.model.ensemble.ledger import Ledger, key_of
from cassubts.model.ensemble.mixture import Mixture
from cassubts.model.ensemble.training import fit_network
from cassubts.model.interface import Fitting
from cassubts.model.target import to_log
from cassubts.model.trees import Trees, TreeSettings


def test_a_ledger_sums_a_users_records_before_a_moment_even_if_its_sums_wrap():
    rng = np.random.default_rng(0)
    users, times, values = rng.integers(5, size=500), rng.integers(-50, 50, 500), rng.integers(2**24, size=500)
    ledger = Ledger.of(key_of(users, times), values[:, None].astype(np.int32))
    for user, moment in [(0, -50), (3, 0), (4, 50), (7, 10)]:
        key, own = key_of([user], moment), (users == user) & (times < moment)
        chosen = [own & (times >= moment - length) for length in (30, 1, 60)]
        expected = [[each.sum(), values[each].sum()] for each in chosen]
        assert ledger.totals(key, [30, 1, 60])[..., 0].tolist() == expected
        assert ledger.since(-10).totals(key, [2**40])[0, 1] == values[own & (times >= -10)].sum()


def test_the_last_records_do_not_depend_on_the_order_in_which_they_came():
    values = np.random.default_rng(0).permutation(100).astype(np.int32)
    ledger = Ledger.of(key_of(values % 2, 5), values[:, None])
    assert ledger.last_values(key_of([0, 1, 2], 6), 10, 3).tolist() == [[98, 96, 94], [99, 97, 95], [0, 0, 0]]


@pytest.mark.parametrize("outputs", [(), (3,)])
def test_a_forest_forecasts_as_xgboost_does(outputs):
    rng = np.random.default_rng(0)
    x, y = rng.integers(9, size=(600, 4)).astype(np.float32), rng.normal(size=(600, *outputs))
    trees = Trees.fit(x, y, settings=TreeSettings(rounds=20, learning_rate=0.3))
    np.testing.assert_allclose(Forest.of(trees, depth=4).predict(x).reshape(y.shape), trees.predict(x), atol=1e-5)


def test_the_trees_do_not_depend_on_how_a_processor_rounds():
    rng = np.random.default_rng(0)
    x = np.arcsinh(rng.integers(-4, 5, (600, 4)), dtype=np.float32)
    trees = Boosting.fit(x, rng.normal(size=600), cascades=600, seed=0)
    for error in (-3e-7, 3e-7):
        np.testing.assert_allclose(trees.predict(x * np.float32(1 + error)), trees.predict(x), atol=1e-6)


@pytest.mark.parametrize("target", ["log2(growth + 1)", "log2(max(growth, 1))"])
def test_a_mixtures_mean_quantiles_and_chances_are_those_of_its_draws(target):
    parts = np.array([[0.3, 0.7], [-1.0, 3.0], [0.5, 0.9]])
    mixture, rng = Mixture(*parts[..., None, None], target), np.random.default_rng(0)
    drawn = rng.logistic(*parts[1:, rng.choice(2, 400_000, p=parts[0])])
    counts = np.rint(np.exp2(drawn.clip(0)) - (target == "log2(growth + 1)"))
    assert mixture.mean.item() == pytest.approx(to_log(counts, target).mean(), abs=0.01)
    for count in (1, 2, 30):
        assert mixture.above(count).item() == pytest.approx((counts > count).mean(), abs=0.003)
    for level in (0.05, 0.5, 0.8):
        assert mixture.quantile(level).item() == to_log(np.quantile(counts, level), target)
    assert mixture.above(-1).item() == 1
    assert mixture.moved_to(np.array(3.0)).mean.item() == pytest.approx(3, abs=0.03)


def test_a_curve_is_0_up_to_the_moment_and_passes_through_its_marks():
    ages = np.array([1, 4])
    marks = marks_of(ages, 5, np.array([0.1, 0.2, 0.5, 1]))
    assert marks.tolist() == [[2, 2, 3, 5], [5, 5, 5, 5]]
    found = between_marks(np.array([[1.0, 1, 2, 3], [2, 2, 2, 2]]), marks, ages, [1, 2, 3, 4, 5])
    np.testing.assert_allclose(found[:, [0, 1, 2, 4]], [[0, 1, 2, 3], [0, 0, 0, 2]])
    assert 2 < found[0, 3] < 3 and found[1, 3] == 0


def test_moves_add_up_and_go_to_the_group_that_brought_the_news():
    x = np.random.default_rng(0).normal(size=(5000, 3)).astype(np.float32)
    x[:, 0] += x[:, 2]
    moves = Explainer.fit(("pace.a", "users.b", "size.c"), x, papers=False).moves(x, lambda x: x[:, 0])
    np.testing.assert_allclose(sum(moves.values()), x[:, 0] - x[:, 0].mean(), atol=1e-4)
    np.testing.assert_allclose(moves["size so far"], x[:, 2], atol=0.2)
    np.testing.assert_allclose(moves["participants' history"], 0, atol=1e-4)


def test_networks_with_few_cascades_shut_out_features_that_are_noise():
    rng = np.random.default_rng(0)
    x, spans = rng.normal(size=(200, 20)).astype(np.float32), np.zeros((200, 1, SPAN), np.float32)
    growth = rng.poisson(np.exp2(4 + x[:, :1] + rng.normal(size=(200, 1))))
    weights = fit_network(x, spans, growth, np.arange(200), "log2(growth + 1)", 30, Fitting()).weights
    reach = np.abs(np.concatenate([weights["first"], weights["line"]], -1)).sum((0, 2))
    assert np.median(reach[1:20]) < 0.2 * reach[0]
