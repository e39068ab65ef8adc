import time
from contextlib import suppress

import httpx
import psutil
import pytest

from cassubts.flows.scheduling import server
from cassubts.flows.scheduling.server import local_server


def answers(address):
    with suppress(httpx.TransportError):
        return httpx.get(f"{address}/api/health", timeout=None).is_success
    return False


def test_a_server_that_dies_is_started_again_and_stops_even_in_the_middle_of_that(eventually, monkeypatch):
    others, start = set(psutil.Process().children()), server._start

    def start_and_tell_late(port, ui):
        started = start(port, ui)
        time.sleep(2)
        return started

    with local_server(port=0, ui=False) as address:
        [first] = set(psutil.Process().children()) - others
        monkeypatch.setattr(server, "_start", start_and_tell_late)
        first.kill()
        eventually(lambda: not first.is_running() and answers(address))
    assert not answers(address)


def test_a_server_that_cannot_start_names_its_log(monkeypatch):
    monkeypatch.setenv("PREFECT_SERVER_API_PORT", "not a number")
    with pytest.raises(OSError, match=r"did not start: see .*cassubts-server\.log"), local_server(port=0, ui=False):
        pass
