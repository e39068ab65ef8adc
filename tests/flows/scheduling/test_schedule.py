"""`cascade-schedule` as a user runs it, with a real server."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psutil
import pytest
from prefect.client.base import PrefectHttpxSyncClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.states import Scheduled
from typer.testing import CliRunner

from benchmarks.simulate import simulate
from cassubts.flows.cli.schedule import app
from cassubts.flows.scheduling import deployments
from cassubts.flows.scheduling.jobs import PrepareJob
from cassubts.model.run import Run
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.storage.locks import lock
from cassubts.pipeline.task.options import PrepOptions
from tests.flows.feeds import DAY, START, before

JOB = '[fresh]\nsource = "weibo"\ninterval = "4s"\noptions = {until = 2020-01-01}\n'
LOOP = """
[check]
cron = "0 0 29 2 *"
score = "live"
retrain = true
[live]
cron = "0 0 29 2 *"
forecast = {run = "run", raw = "feed", out = "live"}
[nightly]
cron = "0 0 29 2 *"
source = "events"
options = {raw = "feed", window = "any", horizon = "24h"}
train.out = "run"
"""


@pytest.fixture
def serving(tmp_path, user_env, eventually):
    """Start the command. Yield it, its UI's address and its log, and then check that no process of it is left."""

    @contextmanager
    def serving(*arguments, **env):
        command, log = [Path(sys.executable).with_name("cascade-schedule"), *arguments], tmp_path / "log"
        env = user_env | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"} | env
        with log.open("w") as file:
            process = psutil.Popen(command, cwd=tmp_path, env=env, stdout=file, stderr=file, start_new_session=True)
        try:
            eventually(lambda: "Serving" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            servers = [child for child in process.children() if "server_process" in " ".join(child.cmdline())]
            yield process, re.search(r"Prefect UI: (\S+)", log.read_text())[1], log
            eventually(lambda: process.poll() is not None and not any(map(is_alive, servers)))
            assert "Traceback" not in log.read_text(), log.read_text()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    return serving


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def post(ui, path, body=None):
    """The server answers 503 while its SQLite file is busy, and Prefect's client then asks again."""
    with PrefectHttpxSyncClient(timeout=None) as client:
        return client.post(f"{ui}/api/{path}", json=body).json()


def runs(ui, state):
    return post(ui, "flow_runs/filter", {"flow_runs": {"state": {"type": {"any_": [state]}}}})


def drop(folder, name, lines):
    (folder / f"{name}.part").write_text("".join(lines))
    (folder / f"{name}.part").rename(folder / name)


def test_a_new_file_gives_new_shards_and_a_bad_one_a_failed_run(serving, tmp_path, eventually):
    raw, out = tmp_path / "data/raw/weibo", tmp_path / "data/processed/weibo"
    raw.mkdir(parents=True)
    drop(raw, "a.txt", simulate(30))
    (tmp_path / "jobs.toml").write_text(JOB)
    with serving("jobs.toml", "--port", "0") as (process, ui, log):
        assert ui.startswith("http://127.0.0.1:") and "fresh: next run " in log.read_text()
        assert "<title>Prefect" in httpx.get(f"{ui}/v2/", timeout=None).text
        assert httpx.get(f"{ui}/api/admin/settings", timeout=None).json()["server"]["analytics_enabled"] is False
        views = httpx.get(f"{ui}/api/collections/views/aggregate-worker-metadata", timeout=None)
        assert "process" in views.json()["prefect"]
        other_site = httpx.get(f"{ui}/api/health", headers={"Origin": "http://localhost:1"}, timeout=None)
        assert "access-control-allow-origin" not in other_site.headers

        eventually(lambda: runs(ui, "COMPLETED"))
        assert Shards(out).manifest["counts"]["read"] == 30
        drop(raw, "b.txt", simulate(20, seed=1))
        eventually(lambda: Shards(out).manifest["counts"]["read"] == 50 and len(runs(ui, "COMPLETED")) > 1)
        drop(raw, "c.txt", ["junk\n"])
        assert "c.txt, line 1" in eventually(lambda: runs(ui, "FAILED"))[0]["state"]["message"]
        assert Shards(out).manifest["counts"]["read"] == 50
        os.killpg(process.pid, signal.SIGINT)  # as a terminal sends Ctrl-C
        assert process.wait() == 0


def test_one_file_trains_forecasts_and_scores_and_training_holds_no_forecast_up(serving, tmp_path, eventually):
    (tmp_path / "feed").mkdir()
    before(START + 20 * DAY).write_parquet(tmp_path / "feed/a.parquet")
    (tmp_path / "jobs.toml").write_text(LOOP)
    with serving("jobs.toml", "--port", "0") as (process, ui, _):
        jobs = {each["name"]: each for each in post(ui, "deployments/filter")}
        assert jobs["check"]["parameters"]["retrain"] == "prepare-and-train/nightly"

        def start(name):
            run = post(ui, f"deployments/{jobs[name]['id']}/create_flow_run", {})["id"]
            return lambda: post(ui, "flow_runs/filter", {"flow_runs": {"id": {"any_": [run]}}})[0]["state_type"]

        def outcome(state):
            return eventually(lambda: (now := state()) not in ("SCHEDULED", "PENDING", "RUNNING") and now)

        eventually(lambda: runs(ui, "COMPLETED"))  # the first training starts by itself, as forecasts need it
        first = Run(tmp_path / "run").id
        before(START + 22 * DAY).write_parquet(tmp_path / "feed/b.parquet")
        with lock(tmp_path / ".run.lock", "ab"):  # makes the training as long as we like
            training = start("nightly")
            eventually(lambda: training() == "RUNNING")
            assert outcome(start("live")) == "COMPLETED"
        checking = start("check")
        assert outcome(training) == outcome(checking) == "COMPLETED"
        assert first in (tmp_path / "live/latest.csv").read_text() and (tmp_path / "live/score/report.html").exists()
        assert Run(tmp_path / "run").id != first == Run(tmp_path / "run/previous").id
        process.terminate()
        assert process.wait() == 0


def test_a_kill_takes_the_server_along_and_a_restart_frees_the_job(serving):
    flags = ("synthetic", "--cron", "0 0 29 2 *", "--port")
    with serving(*flags, "0") as (process, ui, _):
        [deployment] = post(ui, "deployments/filter")

        def start():
            run = post(ui, f"deployments/{deployment['id']}/create_flow_run", {})
            return post(ui, f"flow_runs/{run['id']}/set_state", {"state": {"type": "PENDING"}})["state"]["type"]

        assert (start(), start()) == ("PENDING", "CANCELLED")  # a slow job does not pile up
        process.kill()
    with serving(*flags, "0") as (process, ui, _):
        assert len(runs(ui, "CRASHED")) == 1 and start() == "PENDING"
        process.terminate()
        assert process.wait() == 0


def test_a_given_server_is_used_and_left_running(serving, server, api):
    with serving("synthetic", "--out", "given", "--cron", "0 0 29 2 *", PREFECT_API_URL=server) as (process, ui, _):
        assert server.startswith(ui)
        assert api.read_deployment_by_name("prepare/given").schedules[0].schedule.cron == "0 0 29 2 *"
        process.terminate()
        assert process.wait() == 0
    assert api.api_healthcheck() is None


def test_jobs_go_to_a_work_pool(api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = ["weibo", "--cron", "0 0 29 2 *", "--window", "2h", "--train", "--pool", "shards"]
    assert "no such work pool" in CliRunner().invoke(app, flags).stderr
    api.create_work_pool(WorkPoolCreate(name="shards", type="process"))
    assert "Deployed" in CliRunner().invoke(app, flags).stdout
    deployment = api.read_deployment_by_name("prepare-and-train/weibo")
    assert (deployment.work_pool_name, deployment.entrypoint) == ("shards", "cassubts.flows.train.train_flow")
    folders = {"raw": [str(Path.cwd() / "data/raw/weibo")], "out": str(Path.cwd() / "data/processed/weibo")}
    assert deployment.parameters["options"] == {"source": "weibo", "window": "2h", **folders}


def test_jobs_of_one_name_in_two_projects_stay_apart(api, tmp_path, monkeypatch):
    api.create_work_pool(WorkPoolCreate(name="projects", type="process"))
    for project in ("a", "b", "a", "b"):
        (tmp_path / project).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / project)
        flags = ["weibo", "--cron", "0 0 29 2 *", "--out", "R&D", "--pool", "projects"]
        assert "Deployed" in CliRunner().invoke(app, flags).stdout
    outs = [each.parameters["options"]["out"] for each in api.read_deployments() if each.name.startswith("R_D")]
    assert sorted(outs) == [str(tmp_path / "a/R&D"), str(tmp_path / "b/R&D")]


def test_missed_runs_become_one_with_todays_settings(api, tmp_path, monkeypatch):
    api.create_work_pool(WorkPoolCreate(name="missed", type="process"))

    def due_after_deploying(window):
        job = PrepareJob("missed", PrepOptions("weibo", window=window), cron="0 0 29 2 *")
        deployments.deploy([job], tmp_path, "missed")
        deployment = api.read_deployment_by_name("prepare/missed").id
        due = api.get_scheduled_flow_runs_for_deployments([deployment], datetime.now(UTC))
        return deployment, [run.parameters["options"]["window"] for run in due]

    class Later(datetime):
        @staticmethod
        def now(zone):
            return datetime.now(zone) + timedelta(days=5 * 365)

    deployment, due = due_after_deploying("1h")
    assert not due
    monkeypatch.setattr(deployments, "datetime", Later)
    assert due_after_deploying("2h")[1] == ["2h"]  # as after a clean stop
    for year in (2016, 2020, 2024):  # as after a crash
        api.create_flow_run_from_deployment(
            deployment, state=Scheduled(scheduled_time=datetime(year, 2, 29, tzinfo=UTC))
        )
    assert due_after_deploying("3h")[1] == ["3h"]


def test_a_port_that_is_taken_is_named(server, user_env):
    port = str(httpx.URL(server).port)
    command = [Path(sys.executable).with_name("cascade-schedule"), "synthetic", "--interval", "1d", "--port", port]
    done = subprocess.run(command, env=user_env, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith(f"Error: --port {port}: ")
