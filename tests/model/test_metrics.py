import numpy as np
import polars as pl
import pytest

from cassubts.model.evaluate.metrics import SCORES, score, score_splits
from cassubts.model.target import to_count, to_log

PLUS_ONE, FLOORED = "log2(growth + 1)", "log2(max(growth, 1))"


def test_scores_of_a_small_case():
    scores = score(np.array([0, 3, 15]), np.array([1, 3, 7]), PLUS_ONE)
    assert {name: scores[name] for name in SCORES} == pytest.approx(
        {"msle": 2 / 3, "r2_log": 1 - 2 / 8, "r2_count": 1 - 65 / 126, "mape_log": 1 / 8, "mape_count": 4 / 15}
    )


def test_the_floored_target_has_its_own_scale():
    assert score(np.array([0, 1, 8]), np.array([1, 2, 8]), FLOORED)["msle"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(("target", "least"), [(PLUS_ONE, 0), (FLOORED, 1)])
def test_counts_come_back_and_stay_in_bounds(target, least):
    np.testing.assert_allclose(to_count(to_log(np.array([1, 5, 10**6]), target), target), [1, 5, 10**6])
    low, high = to_count(np.array([-3.0, 1e9]), target)
    assert low == least and np.isfinite(high)


def test_splits_have_the_training_mean_ranges_and_no_nan():
    predictions = pl.DataFrame(
        {"split": ["train", "train", "test", "test"], "growth": [1, 7, 0, 0], "predicted": [1.0, 7, 1, 1]}
    ).with_columns(low=pl.Series([0.0, 0, 0, 1]), high=3.0)
    scores = score_splits(predictions, PLUS_ONE)
    test = scores["test"]
    assert (test["msle"], test["training_mean"]["msle"], test["coverage"], test["width_log"]) == (1, 4, 0.5, 1.5)
    assert test["r2_log"] is test["mape_count"] is scores["val"]["msle"] is None


def test_the_published_scores():
    scores = score(np.array([0, 2, 14]), np.array([3, 0.5, 14]), "log2(max(growth, 1))")
    assert scores["mape_casflow"] == pytest.approx((1 / np.log2(3) + np.log2(1.5) / 2) / 3)
    assert scores["male"] == pytest.approx((np.log2(3) + 1) / 3)
    assert scores["pearson"] == pytest.approx(np.corrcoef(np.log2([1, 2, 14]), np.log2([3, 1, 14]))[0, 1])
    assert score(np.array([0, 2]), np.ones(2), "log2(growth + 1)")["pearson"] is None
