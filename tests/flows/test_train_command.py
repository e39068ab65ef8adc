import subprocess
import sys

import pytest
from typer.testing import CliRunner

from cassubts.flows.cli.train import app, run_summary
from cassubts.model.neural import trainer
from cassubts.model.run import Run, train


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_it_reports_scores_beside_the_training_mean(shard_folder, tmp_path):
    result = command("--shards", shard_folder, "--out", tmp_path, "--epochs", 1)
    test = Run(tmp_path).metrics["test"]
    for expected in (f"{test['msle']:.3f}", f"{test['training_mean']['msle']:.3f}", "log2(growth + 1)", "MAPE count"):
        assert expected in result.stdout


def test_it_says_which_scores_are_forward_and_which_are_hindsight(live_run, shard_folder, tmp_path):
    summary = run_summary(live_run)
    assert f"{live_run.metrics['forward']['msle']:.3f}" in summary and "forward, at 6h" in summary
    assert "hindsight" not in summary and "hindsight" in run_summary(train(shard_folder, "mean", out=tmp_path))


def test_flags_beat_the_config_file(shard_folder, tmp_path):
    config = tmp_path / "train.toml"
    lines = [f"shards = '{shard_folder}'", "out = 'run'", "seed = 3", "epochs = 9", "learning-rate = 0.5", "heads = 2"]
    config.write_bytes("\r\n".join([*lines, "[settings]", "width = 8", "se = true"]).encode("utf-8-sig"))
    assert command("--config", config, "--epochs", 1, "--learning-rate", 0.01, "--set", "se=false").exit_code == 0
    record = Run(tmp_path / "run").record
    expected = {"epochs": 1, "learning_rate": 0.01, "heads": 2, "width": 8, "se": False}
    assert record["seed"] == 3 and record["settings"].items() >= expected.items()


def test_ctrl_c_saves_the_best_epoch_so_far(shard_folder, tmp_path, monkeypatch):
    calls, apply_network = [], trainer.apply_network

    def interrupted_in_the_second_epoch(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return apply_network(*arguments)

    monkeypatch.setattr(trainer, "apply_network", interrupted_in_the_second_epoch)
    result = command("--shards", shard_folder, "--out", tmp_path)
    assert "Interrupted" in result.stdout and "kept epoch 1 of 1" in result.stdout
    assert Run(tmp_path).metrics["interrupted"]


def test_ctrl_c_with_nothing_to_save_says_so(shard_folder, tmp_path, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "apply_network", interrupted)
    result = command("--shards", shard_folder, "--out", tmp_path / "run")
    assert (result.exit_code, result.stderr) == (130, "Interrupted. Nothing was saved.\n")
    assert not any(tmp_path.iterdir())


def test_set_beats_the_config_file(shard_folder, tmp_path):
    (config := tmp_path / "train.toml").write_text("out = 'run'\nepochs = 9\nbatch-size = 50\nlearning_rate = 0.5")
    command("--shards", shard_folder, "--config", config, "--set", "epochs=1", "--set", "learning-rate=0.01")
    assert (
        Run(tmp_path / "run").record["settings"].items()
        >= {"epochs": 1, "learning_rate": 0.01, "batch_size": 50}.items()
    )


def test_large_scores_keep_to_their_columns(shard_folder, tmp_path):
    run = train(shard_folder, "mean", out=tmp_path)
    run.metrics["val"]["r2_count"] = -1e15
    header, _, val, *_ = run_summary(run).splitlines()[2:]
    assert len(val.split()) == 7 and len(val) == len(header)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "gcn"], "choose from cassubts"),
        (["--epochs", 0], "epochs = 0"),
        (["--seed", -1], "--seed -1"),
        (["--device", "gpu"], "--device gpu"),
        (["--set", "learning-rate=1", "--set", "learning_rate=2"], "learning_rate twice"),
        (["--set", "epochs=1", "--epochs", "2"], "keep one"),
        (["--set", "width=8,16"], "cascade-compare"),
        (["--device", "cuda:99"], "not available"),
        (["--device", "cuda:99", "--model", "xgboost"], "not available"),
        (["--out", f"{__file__}/run"], "a file is in the way"),
        (["--learning-rate", "nan"], "learning_rate = nan"),
        (["--set", "width"], "a name and a value"),
        (["--set", "widht=3"], "choose from epochs"),
        (["--set", "width=wide"], "expected int"),
        (["--config", "missing.toml"], "missing.toml"),
        (["--config", __file__], "should be TOML"),
        (["--shards", "nowhere"], "not a shard folder"),
    ],
)
def test_a_wrong_option_gets_one_line(shard_folder, tmp_path, arguments, message):
    result = command("--shards", shard_folder, "--out", tmp_path / "run", *arguments)
    assert result.exit_code == 1 and message in result.stderr and result.stderr.count("\n") == 1
    assert not (tmp_path / "run").exists()


def test_the_commands_start_without_heavy_libraries():
    code = "import sys, cassubts.flows.cli.train, cassubts.flows.cli.predict; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "polars", "torch"} & set(loaded)
