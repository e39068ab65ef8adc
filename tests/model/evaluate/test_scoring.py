import numpy as np
import polars as pl
import pytest

from cassubts.model.evaluate.scoring import LEVELS, calibration, score_forecasts, top_hits

TARGET = "log2(growth + 1)"


def test_scores_by_group_match_a_sum_by_hand():
    table = pl.DataFrame(
        {"age": [2, 2, 1], "growth": [7, 0, 3], "predicted": [1.0, 1, 3], "quantiles": [[3.0] * 19] * 3}
    )
    two, one = score_forecasts(table, TARGET, ["age"]).iter_rows(named=True)
    expected = {"age": 2, "forecasts": 2, "msle": 2.5, "bias": -0.5, "pinball": 0.75, "below": 0.5, "above": 0.5}
    assert two == pytest.approx(expected | {"coverage": 0})
    assert (one["msle"], one["pinball"], one["coverage"]) == (0, 0, 1)


def test_only_the_scores_that_the_columns_allow_are_given():
    table = pl.DataFrame({"growth": [1, 9], "predicted": [1.0, 1], "low": [0.0, 0], "high": [1.0, 3]})
    assert score_forecasts(table, TARGET).drop("msle", "bias").row(0) == (2, 0, 0.5, 0.5)
    assert score_forecasts(table.drop("low", "high"), TARGET).columns == ["forecasts", "msle", "bias"]


def test_true_quantiles_of_small_counts_are_calibrated():
    growth = np.random.default_rng(0).poisson(1, 5000)
    quantiles = [np.quantile(growth, LEVELS, method="inverted_cdf").astype(float).tolist()] * 5000
    under, at_or_under = calibration(pl.DataFrame({"growth": growth, "quantiles": quantiles}), TARGET)
    assert (under <= LEVELS).all() and (at_or_under >= LEVELS).all() and under[0] == 0


def test_top_hits_rank_totals_beside_the_current_count():
    growth = [100] * 3 + [0] * 22
    table = pl.DataFrame({"origin": [1] * 20 + [2] * 5, "observed": range(25), "growth": growth, "predicted": growth})
    assert top_hits(table, ["origin"]).rows() == [(1, 10, 7)]
