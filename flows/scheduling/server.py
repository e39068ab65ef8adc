"""The Prefect server to use: the one that is configured, or else one of our own, on loopback."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event, Lock, Thread

import httpx
from prefect import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogHandler
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.storage.locks import lock

HOST = "127.0.0.1"
HISTORY_DAYS = 30
START_SECONDS, STOP_SECONDS, REVIVE_SECONDS = 300, 20, 2


@contextmanager
def prefect_server(port: int | None = None, ui: bool = True) -> Iterator[str]:
    """Point Prefect at a server, and yield the address of its UI. Ours takes `port`, or else 4200 if free, or any."""
    if address := configured_server():
        yield address
        return
    with local_server(port, ui) as address, temporary_settings({PREFECT_API_URL: f"{address}/api"}):
        yield address


def configured_server() -> str | None:
    """Return the UI of the server that PREFECT_API_URL or Prefect's profile names, if any."""
    settings = get_current_settings()
    if not settings.api.url:
        return None
    try:
        with get_client(sync_client=True) as client:
            client.read_flows(limit=1)  # unlike the health check, this needs the right path and password
    except (httpx.HTTPError, httpx.InvalidURL, RuntimeError, ValueError) as error:
        cause = (
            f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
        )
        raise InputError(
            f"No Prefect server answers at {_without_password(settings.api.url)} ({cause}): start it, check its "
            "password and that the address ends in /api, or unset PREFECT_API_URL."
        ) from None
    return _without_password(settings.ui_url or settings.api.url)


def _without_password(url: str) -> str:
    return re.sub(r"//[^/]*@", "//", url)


@contextmanager
def local_server(port: int | None, ui: bool) -> Iterator[str]:
    """Yield the address of a new server. It is started again if it dies, and ends with this process, even by a kill."""
    bypass = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))  # the lower-case one wins
    os.environ["no_proxy"] = bypass if bypass == "*" else f"{HOST},{bypass}"
    (server, port), done, starting = _start(port, ui), Event(), Lock()

    def revive() -> None:
        nonlocal server
        while server.wait() is not None and not done.wait(REVIVE_SECONDS):
            with starting, suppress(OSError, InputError):
                if not done.is_set():
                    server, _ = _start(port, ui)

    Thread(target=revive, daemon=True).start()
    try:
        yield f"http://{HOST}:{port}"
    finally:
        done.set()
        with starting:  # or a server that is being started again would be left running
            APILogHandler().flush()
            EventsWorker.drain_all(timeout=STOP_SECONDS)
            _stop(server)


def _start(port: int | None, ui: bool) -> tuple[subprocess.Popen[bytes], int]:
    """Return a server that answers, and its port."""
    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    log = home / "cassubts-server.log"
    with lock(home / "cassubts-server.lock", "ab"), ExitStack() as undo:  # two must not both create the database
        with _listener(port) as listener:
            taken: int = listener.getsockname()[1]
            server = _spawn(listener, address := f"http://{HOST}:{taken}", ui, log)
            undo.callback(_stop, server)
        try:
            httpx.get(f"{address}/api/health", timeout=START_SECONDS).raise_for_status()
        except httpx.HTTPError:
            raise OSError(f"The Prefect server did not start: see {log}.") from None
        undo.pop_all()
    return server, taken


def _spawn(listener: socket.socket, address: str, ui: bool, log: Path) -> subprocess.Popen[bytes]:
    defaults = {
        "PREFECT_SERVER_UI_ENABLED": str(ui),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(log.parent / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": address,  # or any web page could start runs here
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
        # A database of our own, so that bounding it deletes nobody else's history.
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{log.with_name('cassubts.db')}",
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
        "PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD": str(HISTORY_DAYS * 86_400),
    }
    with log.open("ab") as output:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "cassubts.flows.scheduling.server_process", str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[listener.fileno()],
            env=defaults | os.environ,
            start_new_session=True,
        )


def _stop(server: subprocess.Popen[bytes]) -> None:
    try:
        server.communicate(timeout=STOP_SECONDS)  # closes its standard input
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()


def _listener(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, get_current_settings().server.api.port if port is None else port))
    except OSError as error:
        if port is None:
            return socket.create_server((HOST, 0))
        raise InputError(f"--port {port}: {os.strerror(error.errno or 0)}. Give another, or 0 for any.") from None
