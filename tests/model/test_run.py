import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

from benchmarks.simulate import simulate
from cassubts.model.neural import Neural
from cassubts.model.run import Run, train
from cassubts.model.state import from_files, to_files
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.shards import Shards


@pytest.fixture(scope="module")
def run(shard_folder, tmp_path_factory):
    return train(shard_folder, out=tmp_path_factory.mktemp("run"), epochs=1)


def test_the_run_records_what_made_it(run, shard_folder):
    shards = Shards(shard_folder)
    assert (run.record["fingerprint"], run.protocol) == (shards.fingerprint, shards.protocol)
    assert run.record["settings"]["epochs"] == 1
    assert run.record["libraries"]["torch"] == torch.__version__
    test = pl.read_parquet(run.path / "predictions.parquet").filter(split="test")
    assert test.columns == ["cascade_id", "split", "growth", "predicted"]
    msle = np.mean(np.log2((1 + test["predicted"].to_numpy()) / (1 + test["growth"].to_numpy())) ** 2)
    assert json.loads((run.path / "metrics.json").read_text())["test"]["msle"] == pytest.approx(msle)


def test_the_seed_decides_the_weights(run, shard_folder, tmp_path):
    weights = [train(shard_folder, out=tmp_path, epochs=1, seed=seed).record["files"] for seed in (0, 1)]
    same, other = (files["weights.safetensors"] for files in weights)
    assert same == run.record["files"]["weights.safetensors"] != other


@pytest.mark.parametrize(
    "name", ["run.json", "weights.safetensors", "state.json", "metrics.json", "predictions.parquet"]
)
@pytest.mark.parametrize("harm", ["cut", "alter", "delete"])
def test_damage_is_detected(run, tmp_path, name, harm):
    path = shutil.copytree(run.path, tmp_path / "run") / name
    content = path.read_bytes()
    path.write_bytes(content[:-9] if harm == "cut" else content.replace(b"e", b"f").replace(b"vfrsion", b"version"))
    if harm == "delete":
        path.unlink()
    with pytest.raises(InputError, match=name):
        Run(tmp_path / "run")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"window": 3600', '"window": 7200', "altered"), ('"format_version": 1', '"format_version": 2', "upgrade")],
)
def test_an_edited_record_is_refused(run, tmp_path, old, new, message):
    path = shutil.copytree(run.path, tmp_path / "run") / "run.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        Run(tmp_path / "run")


@pytest.mark.parametrize("name", ["thesis.tex", "run.json", "metrics.json"])
def test_a_folder_that_is_not_a_run_is_left_alone(shard_folder, tmp_path, name):
    (tmp_path / name).write_text("{}")
    for out in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match="left alone"):
            train(shard_folder, "mean", out=out)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_replacing_a_run_keeps_the_users_files(run, shard_folder, tmp_path):
    out = shutil.copytree(run.path, tmp_path / "run")
    (out / "notes").mkdir()
    (out / "notes" / "ideas.txt").write_text("mine")
    assert train(shard_folder, "mean", out=out).name == "mean"
    assert (out / "notes" / "ideas.txt").read_text() == "mine"
    assert list(tmp_path.iterdir()) == [out]


def test_a_failed_write_leaves_the_old_run(run, shard_folder, tmp_path, monkeypatch):
    out = shutil.copytree(run.path, tmp_path / "run")
    monkeypatch.setattr("cassubts.model.run.to_files", lambda fitted: {"no/such/folder": b""})
    with pytest.raises(OSError):
        train(shard_folder, "mean", out=out)
    assert Run(out).name == "cassubts" and list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("successor", [False, True])
def test_a_replacement_that_was_killed_loses_nothing(run, shard_folder, tmp_path, successor):
    out, old = tmp_path / "run", shutil.copytree(run.path, tmp_path / ".run.replaced")
    (old / "notes.txt").write_text("mine")
    if successor:
        shutil.copytree(run.path, out)
        (old / "metrics.json").unlink()
    assert Run(out).name == "cassubts"
    assert train(shard_folder, "mean", out=out).name == "mean"
    assert (out / "notes.txt").read_text() == "mine" and list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("out", ["file/run", "x" * 300 + "/run", None])
def test_an_impossible_out_is_refused_before_any_work(tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    Path("runs").touch()
    with pytest.raises(InputError, match="Give another place"):
        train("no shards are read", out=out)


def test_keywords_are_the_commands_options_and_may_be_numpy_numbers(shard_folder, tmp_path):
    numbers = {"epochs": np.int64(1), "learning_rate": np.float32(0.25), "batch_size": np.int32(99)}
    run = train(shard_folder, "feature-deep", out=tmp_path, seed=np.int64(2), settings={"width": np.int8(3)}, **numbers)
    assert run.record["seed"] == 2 and run.record["settings"].items() >= {**numbers, "width": 3}.items()


def test_each_training_gets_a_new_folder(shard_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = {train(shard_folder, "mean").path.resolve() for _ in range(3)}
    assert len(paths) == 3 and paths == set((tmp_path / "runs").iterdir())


def test_unfit_shards_are_refused(run, prep):
    with pytest.raises(InputError, match="too few"):
        train(prep(simulate(1)), "mean")
    with pytest.raises(InputError, match="window 3600"):
        run.predict(prep(simulate(3), window="2h"))


def test_fitted_state_survives_at_any_depth():
    table, array = pl.DataFrame({"user": ["a", "007"]}), np.arange(6.0).reshape(2, 3).T
    restored = from_files(to_files({"members": [{"weights": array, "users": table}], "mean": np.float32(0.5)}))
    np.testing.assert_array_equal(restored["members"][0]["weights"], array)
    assert restored["members"][0]["users"].equals(table) and restored["mean"] == 0.5


def test_an_interrupted_training_never_replaces_a_finished_run(run, shard_folder, tmp_path):
    def progress(what, share):
        if what.startswith("Epoch 2"):
            raise KeyboardInterrupt

    out = shutil.copytree(run.path, tmp_path / "run")
    cut_short = train(shard_folder, "feature-deep", out=out, progress=progress, keep_interrupted=True)
    assert cut_short.path == tmp_path / "run.interrupted" and cut_short.metrics["interrupted"]
    assert Run(out).record == run.record


def test_a_diverged_training_never_replaces_a_finished_run(run, shard_folder, tmp_path):
    out = shutil.copytree(run.path, tmp_path / "run")
    with pytest.raises(InputError, match=r"far worse .*run\.diverged"):
        train(shard_folder, "feature-deep", out=out, epochs=1, learning_rate=100)
    assert Run(out).record == run.record and Run(tmp_path / "run.diverged").name == "feature-deep"


def test_threads_share_a_run_and_change_no_global_state(run, shard_folder, monkeypatch):
    view, fresh, random_state = Shards(shard_folder).view(np.arange(5)), Run(run.path), torch.get_rng_state()
    monkeypatch.setattr(torch, "set_num_threads", None)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: (fresh.model, fresh.predict(view)), range(8)))
    assert all(model is fresh.model and table.equals(run.predict(view)) for model, table in found)
    assert torch.get_rng_state().equal(random_state)


def test_a_gpu_that_cannot_run_this_torch_is_passed_over(run, shard_folder, tmp_path, monkeypatch):
    def no_kernel(*size, device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)  # Adam asks this
    monkeypatch.setattr(torch, "ones", no_kernel)
    monkeypatch.setattr("cassubts.model.neural._WORK_FOR_A_GPU", 0)
    assert train(shard_folder, "feature-deep", out=tmp_path, epochs=1).metrics["facts"]["device"] == "cpu"
    with pytest.raises(InputError, match="cannot run the installed torch"):
        Run(run.path, device="cuda")


def test_running_out_of_gpu_memory_is_one_line(shard_folder, tmp_path, monkeypatch):
    def loss(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate 2 GiB")

    monkeypatch.setattr(Neural, "loss", loss)
    with pytest.raises(InputError, match="ran out of memory: give --device cpu"):
        train(shard_folder, "feature-deep", out=tmp_path)
