import numpy as np
import pytest

from cassubts.model.ensemble.gaussian_process import fit_process
from cassubts.model.ensemble.history import fit_history, recall, recall_out_of_fold
from cassubts.model.ensemble.inputs import Reader
from cassubts.model.target import targets


@pytest.fixture(scope="module")
def training(recurring):
    rows = recurring.rows("train")
    return Reader.fit(recurring.view(rows), history=True, cuts=[1800])[1], targets(recurring)[rows]


@pytest.mark.parametrize("row", [0, 57, 279])
def test_a_training_row_never_sees_its_own_label(training, row):
    inputs, growth = training
    changed = growth + 100 * (np.arange(len(growth)) == row)
    before, after = (recall_out_of_fold(inputs, labels, seed=0) for labels in (growth, changed))
    np.testing.assert_array_equal(after[row], before[row])
    assert (after != before).any(1).mean() > 0.8
    assert not np.allclose(*(recall(fit_history(inputs, labels), inputs)[row] for labels in (growth, changed)))


def test_the_reader_needs_no_label(recurring, training, monkeypatch):
    rows = recurring.rows("train")
    monkeypatch.setattr(recurring, "cascades", recurring.cascades.drop("growth"))
    monkeypatch.setattr(recurring, "labels", None)
    np.testing.assert_array_equal(Reader.fit(recurring.view(rows), True, [1800])[1].views, training[0].views)


def test_the_process_gives_users_weight_only_where_they_matter(training):
    inputs, growth = training
    shuffled = np.random.default_rng(0).permutation(growth)
    real, unrelated = (fit_process(inputs, labels, seed=0).predict(inputs)[:, 1].var() for labels in (growth, shuffled))
    assert unrelated < 0.1 * real
