"""Prefect's server, on a socket that `server.py` opened. It stops when its standard input closes."""

import signal
import socket
import sys
from threading import Thread

import uvicorn
from prefect.server.api.collections import KNOWN_VIEWS
from prefect.server.api.server import create_app


def main() -> None:
    KNOWN_VIEWS.update(dict.fromkeys(KNOWN_VIEWS, ""))  # use the bundled list of worker types, not GitHub's
    server = uvicorn.Server(uvicorn.Config(create_app(final=True), log_level="warning", timeout_graceful_shutdown=5))

    def stop_with_parent() -> None:
        sys.stdin.read()
        server.should_exit = True

    # A service manager signals every process at once, and the parent needs the server to record its last runs.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Thread(target=stop_with_parent, daemon=True).start()
    serving = Thread(target=server.run, args=[[socket.socket(fileno=int(sys.argv[1]))]])
    serving.start()  # off the main thread, uvicorn leaves signals alone
    serving.join()


if __name__ == "__main__":
    main()
