import atexit
import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest

# Prefect reads these once, when it is imported.
os.environ["PREFECT_HOME"] = tempfile.mkdtemp(prefix="prefect-")
os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"
atexit.register(shutil.rmtree, os.environ["PREFECT_HOME"], ignore_errors=True)

PATIENCE = 400  # seconds, which only a hang uses up


@pytest.fixture(scope="session")
def server():
    """The address of a real Prefect server's API."""
    from cassubts.flows.scheduling.server import local_server

    with local_server(port=0, ui=False) as address:
        yield f"{address}/api"


@pytest.fixture
def api(server):
    """Point this process's flows at `server`, and yield a client of it."""
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: server}), get_client(sync_client=True) as client:
        yield client


@pytest.fixture
def eventually():
    """Wait until a function returns something true, and return that."""

    def eventually(ask):
        deadline = time.monotonic() + PATIENCE
        while not (answer := ask()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.3)
        return answer

    return eventually


@pytest.fixture
def user_env(tmp_path):
    """The environment of a user who has set nothing. Any try to reach or listen beyond loopback fails the test."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PREFECT", "DO_NOT_TRACK", "CI"))}
    log = tmp_path / "outside.log"
    guard = {"PYTHONPATH": str(Path(__file__).with_name("offline")), "OUTSIDE_LOG": str(log)}
    yield env | guard | {"PREFECT_HOME": str(tmp_path / "prefect")}
    assert not log.exists(), log.read_text()


@pytest.fixture(scope="session")
def live_run(tmp_path_factory):
    """An any-age run of the first 20 days of `feeds.feed`. Do not change its folder."""
    from cassubts import prepare, train
    from tests.flows.feeds import DAY, START, before

    folder = tmp_path_factory.mktemp("live")
    shards = prepare("events", raw=before(START + 20 * DAY), out=folder / "shards", window="any", horizon="24h")
    return train(shards.path, "ensemble", out=folder / "run")
