"""Blocks on a Dask cluster. Workers read and write shared storage, so only file names pass through the scheduler."""

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import patch
from weakref import WeakSet

from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError
from distributed.comm.core import CommClosedError
from prefect_dask.task_runners import DaskTaskRunner

from cassubts.flows.scheduling.tasks import FlowRunner
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.stages.runner import Runner, Submit

CONNECT_SECONDS, FINISH_SECONDS = 15, 30


class ClusterRunner(FlowRunner):
    """Runs stages as tasks and blocks on a cluster. Blocks are not tasks: workers need not reach Prefect's server."""

    def __init__(self, dask: DaskTaskRunner) -> None:
        super().__init__()
        self.dask = dask

    @cached_property
    def client(self) -> Client:
        """Connect on first use, so that a run with nothing to do starts no cluster."""
        try:
            client = self.dask.client
        except (OSError, ValueError) as error:
            raise InputError(
                f"--dask {self.dask.address or 'local'}: no Dask scheduler answers ({error}). "
                "Give a running one's address, such as tcp://HOST:8786, or local."
            ) from None
        for package in ("cassubts", "polars"):  # another release may write other shards
            for worker, found in client.run(version, package, on_error="return").items():
                if found != version(package) and not isinstance(found, OSError):
                    raise InputError(f"The Dask worker {worker} lacks {package} {version(package)}: install it there.")
        return client

    @contextmanager
    def pool(self, processes: bool = False) -> Iterator[Submit]:
        client = self.client
        threads = sum(client.nthreads().values())
        if not threads:
            self.say("Waiting for a worker to join the Dask cluster.")
        self.workers = max(threads, Runner.workers)
        started: WeakSet[Future[Any]] = WeakSet()

        def submit(work: Callable[[Any], Any], block: Any) -> Future[Any]:
            started.add(future := client.submit(partial(work, block), pure=False))
            return future

        try:
            yield submit
        except (KilledWorker, CancelledError, ClosedClientError, CommClosedError) as error:
            raise ConnectionError(
                "The Dask cluster lost its scheduler, or worker after worker: see its logs."
            ) from error
        except FileNotFoundError as error:
            if not (error.filename and Path(error.filename).exists()):
                raise
            raise InputError(
                f"A Dask worker cannot see {error.filename}: keep --raw and --out on storage that every worker "
                "mounts at the same path."
            ) from None
        finally:
            with suppress(CancelledError, ClosedClientError, OSError):
                for future in started:
                    future.exception(FINISH_SECONDS)


@contextmanager
def cluster_runner(address: str) -> Iterator[ClusterRunner]:
    """Yield a runner for the scheduler at `address`, or for `local`: a process a core, on loopback."""
    if address == "local":
        local = {
            "n_workers": Runner.workers,
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "silence_logs": logging.CRITICAL,
            "preload": ["import os\nos.setpgrp()"],  # keeps Ctrl-C from the workers, which we stop ourselves
            "dashboard_address": None,
            "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # it serves /health even with no dashboard
        }
        dask = DaskTaskRunner(cluster_kwargs=local)
    else:
        dask = DaskTaskRunner(address=address, client_kwargs={"timeout": CONNECT_SECONDS})
    with patch.dict(os.environ), dask:  # a local cluster sets OMP_NUM_THREADS=1 here, which training would inherit
        yield ClusterRunner(dask)
