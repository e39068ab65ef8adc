import socket
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cassubts.flows.cli.prep import app
from cassubts.pipeline.shards import Shards


@pytest.fixture
def command(dump, tmp_path, user_env):
    def command(*flags, **env):
        start = [Path(sys.executable).with_name("cascade-prep"), "weibo", "--raw", dump, "--out", tmp_path / "out"]
        arguments = [*start, "--until", "2020-01-01", *flags]
        return subprocess.run(arguments, env=user_env | env, capture_output=True, text=True)

    return command


def test_a_direct_run_imports_no_prefect_and_an_idle_one_no_polars(command):
    def imports(done):
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    first, second = command(PYTHONPROFILEIMPORTTIME="1"), command(PYTHONPROFILEIMPORTTIME="1")
    assert "polars" in imports(first) and not imports(first) & {"prefect", "rich", "torch"}
    assert "up to date" in second.stdout and not imports(second) & {"polars", "numpy"}


def test_a_set_api_url_runs_a_flow_whose_error_is_still_one_line(command, server, api):
    done = command("--min-observed", "99999", PREFECT_API_URL=server)
    assert done.returncode == 1 and done.stderr.startswith("Error: The cohort is empty")
    assert done.stderr.count("\n") == 1
    assert any("fewer than 99999" in (run.state.message or "") for run in api.read_flow_runs())


def test_a_server_that_does_not_answer_is_named_without_its_password(command):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = command(PREFECT_API_URL="http://me:secret@{}:{}/api".format(*unused.getsockname()))
    assert done.returncode == 1 and "No Prefect server answers" in done.stderr and "secret" not in done.stderr


def test_the_address_of_the_ui_in_place_of_the_api_is_named(command, server):
    done = command(PREFECT_API_URL=server.removesuffix("/api"))
    assert done.returncode == 1 and "ends in /api" in done.stderr and done.stderr.count("\n") == 1


def test_with_no_server_and_a_local_cluster_nothing_leaves_loopback(command, shard_folder, tmp_path):
    pytest.importorskip("prefect_dask")
    done = command("--prefect", "--dask", "local")
    assert (done.returncode, done.stderr) == (0, "") and "Shards are in" in done.stdout
    assert Shards(tmp_path / "out").manifest == Shards(shard_folder).manifest
    assert (tmp_path / "prefect" / "cassubts.db").exists()


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "prefect_dask", None)
    result = CliRunner().invoke(app, ["weibo", "--dask", "local"])
    assert result.exit_code == 1 and 'pip install ".[dask]"' in result.stderr
