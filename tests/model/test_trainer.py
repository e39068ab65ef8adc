from functools import partial

import numpy as np
import pytest
import torch

from cassubts.model.interface import Fitting
from cassubts.model.neural import batch
from cassubts.model.neural.batch import OnDevice
from cassubts.model.neural.trainer import apply_network, fit_network
from cassubts.model.settings import TrainerSettings
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Ragged

CPU = torch.device("cpu")
X = np.random.default_rng(0).normal(size=(100, 1))
TRAIN, VAL = np.arange(80), np.arange(80, 100)


class Line(torch.nn.Linear):
    def forward(self, cascades):
        return super().forward(cascades.values["x"])


def fit(wanted, fitting=None, kind=Line, x=X, cpu_rows=None, **settings):
    torch.manual_seed(0)
    network, data = kind(1, wanted.shape[1]), OnDevice([(np.arange(100), {"x": x})], CPU, cpu_rows)
    settings = TrainerSettings(**{"learning_rate": 0.05, "epochs": 60, **settings})

    def loss(cascades, wanted):
        return (network(cascades) - wanted).square().mean()

    facts = fit_network(network, loss, data, wanted, TRAIN, VAL, settings, fitting or Fitting())
    return apply_network(network, data, VAL), facts


def test_a_batch_is_gathered_from_chunks_in_any_order():
    chunks = [
        (np.array([7, 2]), {"nodes": Ragged(np.array([0, 2, 2]), {"parent": np.array([0, 0])})}),
        (np.array([4]), {"nodes": Ragged(np.array([0, 3]), {"parent": np.array([0, 1, 70_000])})}),
    ]
    data = OnDevice(((rows, tables | {"row": rows}) for rows, tables in chunks), CPU)
    gathered = data.batch(np.array([4, 2, 7]))
    nodes = gathered["nodes"]
    assert gathered.values["row"].tolist() == [4, 2, 7]
    assert (nodes.sizes.tolist(), nodes.owner.tolist()) == ([3, 0, 2], [0, 0, 0, 2, 2])
    assert nodes.pointing("parent", nodes).tolist() == [0, 1, 70_000, 3, 3]


def test_it_learns_several_outputs():
    np.testing.assert_allclose(fit(X * [1, -2])[0], (X * [1, -2])[VAL], atol=0.05)


def test_a_network_with_batch_norm_keeps_its_statistics():
    class Normalised(Line):
        def __init__(self, *sizes):
            super().__init__(*sizes)
            self.norm = torch.nn.BatchNorm1d(1)

        def forward(self, cascades):
            return torch.nn.Linear.forward(self, self.norm(cascades.values["x"]))

    assert np.mean((fit(X, kind=Normalised, x=50 + 10 * X)[0] - X[VAL]) ** 2) < 0.05


def test_it_stops_early_and_keeps_the_best_epoch():
    wanted = 3 * X
    wanted[VAL] /= 3
    predicted, facts = fit(wanted, patience=3)
    assert 1 < facts["best_epoch"] == facts["epochs"] - 3 < 57
    assert np.mean((predicted - wanted[VAL]) ** 2) == pytest.approx(min(facts["val_msle"]))


def test_working_a_batch_in_pieces_changes_nothing(monkeypatch):
    whole = fit(X, epochs=2)[0]
    monkeypatch.setattr(batch, "MOST_ROWS", 7)
    np.testing.assert_allclose(fit(X, epochs=2)[0], whole, atol=1e-6)


def test_pieces_side_by_side_change_nothing_and_give_the_threads_back(request):
    whole = fit(X, epochs=2)[0]
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    shared = [fit(X, epochs=2, cpu_rows=8)[0] for _ in range(2)]
    np.testing.assert_allclose(shared[0], whole, atol=1e-6)
    np.testing.assert_array_equal(*shared)
    assert torch.get_num_threads() == 2


def test_no_piece_is_a_single_cascade(monkeypatch):
    monkeypatch.setattr(batch, "MOST_ROWS", 1)
    pieces = OnDevice([(np.arange(100), {"x": X})], CPU).pieces(np.arange(7))
    assert [piece.tolist() for piece in pieces] == [[0, 1], [2, 3], [4, 5, 6]]


def interrupting(epoch, keep):
    def progress(what, share):
        if what.startswith(f"Epoch {epoch}"):
            raise KeyboardInterrupt

    return Fitting(progress=progress, keep_interrupted=keep)


def test_ctrl_c_keeps_the_best_epoch_so_far():
    fitting = interrupting(3, keep=True)
    np.testing.assert_array_equal(fit(X, fitting)[0], fit(X, epochs=2)[0])
    assert fitting.interrupted


@pytest.mark.parametrize(("epoch", "keep"), [(1, True), (3, False)])
def test_ctrl_c_is_raised_if_there_is_nothing_to_keep_or_no_wish_to(epoch, keep):
    with pytest.raises(KeyboardInterrupt):
        fit(X, interrupting(epoch, keep))


def test_divergence_is_named():
    with pytest.raises(InputError, match="diverged"):
        fit(X * np.nan)


def test_a_resumed_training_ends_as_an_unbroken_one():
    class Noisy(Line):
        def forward(self, cascades):
            return torch.nn.functional.dropout(super().forward(cascades), 0.3, self.training)

    stopped = interrupting(3, keep=True)
    fit(X, stopped, Noisy, epochs=6)
    resumed, unbroken = (fit(X, each, Noisy, epochs=6) for each in (Fitting(checkpoint=stopped.checkpoint), Fitting()))
    np.testing.assert_array_equal(resumed[0], unbroken[0])
    assert resumed[1]["val_msle"] == unbroken[1]["val_msle"]
