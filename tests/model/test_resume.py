import signal
import subprocess
import sys

import pytest
import torch

from cassubts.model import neural
from cassubts.model.neural.batch import OnDevice
from cassubts.model.run import Run, train
from cassubts.pipeline.errors import InputError

TERMINATED = """
import os, signal
from cassubts.flows.cli.train import app
from cassubts.model.neural import trainer
def score(*given, real=trainer.apply_network, calls=[]):
    calls.append(1)
    if len(calls) == 3:
        os.kill(os.getpid(), signal.SIGTERM)
    return real(*given)
trainer.apply_network = score
app()
"""


def stopped(shards, model, **options):
    def progress(what, share):
        if what.startswith("Epoch 3"):
            raise KeyboardInterrupt

    return train(shards, model, progress=progress, keep_interrupted=True, **options)


def epochs_run(shards, model, **options):
    seen = set()
    run = train(shards, model, progress=lambda what, share: seen.add(what[:7]), resume=True, **options)
    return run, sorted(each[-1] for each in seen if each.startswith("Epoch"))


@pytest.mark.parametrize("model", ["cassubts", "ctcp"])
def test_a_resumed_run_is_the_unbroken_one_and_is_then_kept(shard_folder, tmp_path, model):
    unbroken, epochs = epochs_run(shard_folder, model, out=tmp_path / "unbroken", epochs=3)
    assert epochs == ["1", "2", "3"]
    assert stopped(shard_folder, model, out=tmp_path / "run", epochs=3).metrics["interrupted"]
    for expected in (["3"], []):
        resumed, epochs = epochs_run(shard_folder, model, out=tmp_path / "run", epochs=3)
        assert (resumed.id, epochs) == (unbroken.id, expected)


def test_a_training_that_was_put_beside_a_finished_run_is_resumed_only_with_its_own_options(shard_folder, tmp_path):
    options = {"out": tmp_path / "run", "epochs": 3}
    train(shard_folder, "mean", **options)
    assert stopped(shard_folder, "feature-deep", **options).path.name == "run.interrupted"
    with pytest.raises(InputError, match=r"run\.interrupted differs in its seed"):
        train(shard_folder, "feature-deep", resume=True, seed=1, **options)
    run, epochs = epochs_run(shard_folder, "feature-deep", **options)
    assert (run.path.name, epochs) == ("run", ["3"])
    with pytest.raises(InputError, match="needs --out"):
        train(shard_folder, resume=True)


def test_sigterm_keeps_the_best_epoch_in_the_command_and_the_library_leaves_signals_alone(shard_folder, tmp_path):
    options = ["--shards", shard_folder, "--model", "feature-deep", "--out", tmp_path, "--resume"]
    subprocess.run([sys.executable, "-c", TERMINATED, *options], check=True)
    assert Run(tmp_path).metrics["interrupted"]
    assert Run(tmp_path).metrics["facts"]["epochs"] == 2
    handlers = set()
    train(
        shard_folder,
        "feature-deep",
        out=tmp_path,
        resume=True,
        progress=lambda *_: handlers.add(signal.getsignal(signal.SIGTERM)),
    )
    assert handlers == {signal.getsignal(signal.SIGTERM)}


def test_auto_moves_to_a_gpu_only_for_a_large_step(shard_folder, tmp_path, monkeypatch):
    def move(data, device):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(neural, "gpu_works", lambda device: True)
    monkeypatch.setattr(OnDevice, "to", move)
    assert train(shard_folder, out=tmp_path, epochs=1).metrics["facts"]["device"] == "cpu"
    with pytest.raises(InputError, match="The GPU ran out of memory"):
        train(shard_folder, out=tmp_path, epochs=1, batch_size=512, settings={"width": 512})
