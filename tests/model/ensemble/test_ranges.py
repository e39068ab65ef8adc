import numpy as np
import pytest

from cassubts.model.ensemble.inputs import Inputs
from cassubts.model.ensemble.ranges import fit_ranges


def errors_that_grow_with_a_feature(count, seed):
    rng = np.random.default_rng(seed)
    x, nothing = rng.normal(size=(count, 1, 3)), np.zeros((count, 2))
    return Inputs(x, nothing, nothing, {}), np.zeros((count, 1)), np.exp(x[:, :, 0] / 2) * rng.normal(size=(count, 1))


def around(ranges, predicted, inputs, level):
    return [predicted + ranges.widths(predicted, inputs) * ranges.offset((1 + side) / 2) for side in (-level, level)]


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_a_range_holds_its_level_and_is_wider_where_harder(level):
    inputs, predicted, actual = errors_that_grow_with_a_feature(4000, seed=0)
    ranges = fit_ranges(predicted, inputs.x, actual, seed=0)
    inputs, predicted, actual = errors_that_grow_with_a_feature(20_000, seed=1)
    low, high = around(ranges, predicted, inputs, level)
    assert np.mean((low <= actual) & (actual <= high)) == pytest.approx(level, abs=0.02)
    assert np.corrcoef((high - low)[:, 0], inputs.x[:, 0])[0, 1] > 0.9


def test_a_level_past_the_held_out_errors_still_widens_the_range():
    inputs, predicted, actual = errors_that_grow_with_a_feature(30, seed=0)
    ranges = fit_ranges(predicted, inputs.x, actual, seed=0)
    highs = [around(ranges, predicted, inputs, level)[1] for level in (0.9, 0.99, 0.9999)]
    assert (np.diff(highs, axis=0) > 0).all()
