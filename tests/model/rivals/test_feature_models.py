import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from cassubts.model.rivals.simple import features_of
from cassubts.model.run import train
from cassubts.model.target import targets
from cassubts.pipeline.shards import Shards


@pytest.fixture(scope="module")
def shards(shard_folder):
    return Shards(shard_folder)


def standardised(shards):
    x = features_of(shards.view()).astype(float)
    seen = x[shards.rows("train")]
    return np.where(seen.std(0) > 1e-6, (x - seen.mean(0)) / np.maximum(seen.std(0), 0.1), 0)


def logs(run, shards):
    return run.model.predict(shards.view(), [86_400]).mean[:, 0]


def test_mean_is_the_mean_log_growth_of_train(shards, tmp_path):
    expected = np.log2(shards.cascades.filter(split="train")["growth"].to_numpy() + 1).mean()
    assert logs(train(shards, "mean", out=tmp_path), shards) == pytest.approx(expected)


def test_feature_linear_is_ridge_regression(shards, tmp_path):
    x, rows = standardised(shards), shards.rows("train")
    expected = Ridge(alpha=3).fit(x[rows], targets(shards)[rows]).predict(x)
    run = train(shards, "feature-linear", out=tmp_path, settings={"ridge": 3})
    assert logs(run, shards) == pytest.approx(expected, abs=1e-5)


def test_feature_deep_is_two_layers_on_the_same_features(shards, tmp_path):
    run = train(shards, "feature-deep", out=tmp_path, epochs=1)
    w1, b1, w2, b2, w3, b3 = (weight.detach().to(torch.float64).numpy() for weight in run.model.network.parameters())
    hidden = np.maximum(np.maximum(standardised(shards) @ w1.T + b1, 0) @ w2.T + b2, 0)
    expected = (hidden @ w3.T + b3)[:, 0] + targets(shards)[shards.rows("train")].mean()
    assert logs(run, shards) == pytest.approx(expected, abs=1e-4)


def test_one_tree_of_xgboost_steps_from_the_mean_towards_each_side(shards, tmp_path):
    run = train(shards, "xgboost", out=tmp_path, settings={"rounds": 1, "depth": 1, "learning_rate": 0.5})
    rows = shards.rows("train")
    predicted, actual = logs(run, shards)[rows], targets(shards)[rows]
    low, high = np.unique(predicted)
    assert actual[predicted == low].mean() < low < actual.mean() < high < actual[predicted == high].mean()


def test_feature_linear_takes_the_penalty_that_does_best_on_val(shards, tmp_path):
    x, y, seen, held = standardised(shards), targets(shards), shards.rows("train"), shards.rows("val")
    fits = {10**power: Ridge(alpha=10**power).fit(x[seen], y[seen]).predict(x) for power in range(6)}
    best = min(fits, key=lambda ridge: np.mean((fits[ridge] - y)[held] ** 2))
    run = train(shards, "feature-linear", out=tmp_path)
    assert run.metrics["facts"]["ridge"] == best > 1
    assert logs(run, shards) == pytest.approx(fits[best], abs=1e-5)
