import errno
import gzip
import json
import logging
import os
import signal
import socket
from contextvars import copy_context
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from benchmarks.simulate import simulate
from cassubts.flows.prepare import prepare_flow
from cassubts.flows.scheduling.tasks import WATCHER
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import prepare
from cassubts.pipeline.raw import files
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.stages.runner import Runner

pytest.importorskip("prefect_dask")
import distributed

from cassubts.flows.scheduling import cluster

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}


@pytest.fixture(scope="module")
def dask():
    """A client of two workers, whose working directory is not the tests'."""
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as workers,
        distributed.Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def raw(api, dask, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "BLOCK", 20_000)
    Path("raw").mkdir()
    return Path("raw")


def weibo(raw):
    (raw / "a.txt").write_text("".join(simulate(120)))
    (raw / "b.txt.gz").write_bytes(gzip.compress("".join(simulate(120, seed=1)).encode()))
    return {"source": "weibo", "raw": [raw]}


def events(raw):
    cascade, user, time = np.random.default_rng(0).integers([[40], [500], [9000]], size=(3, 4000))
    table = pl.DataFrame({"cascade": cascade, "user": user, "time": time + 10**9})
    table[:2000].write_csv(raw / "a.csv")
    table[2000:].write_parquet(raw / "b.parquet")
    return {"source": "events", "raw": [raw], "window": "1h", "horizon": "2h", "until": "2020-01-01"}


def dblp(raw):
    rng = np.random.default_rng(0)
    papers = [{"id": n, "year": 1990 + n // 50, "references": rng.integers(n + 1, size=9).tolist()} for n in range(800)]
    (raw / "papers.json").write_text("\n".join(map(json.dumps, papers)))
    return {"source": "dblp", "raw": [raw]}


def synthetic(raw):
    return {"source": "synthetic", "cascades": 500}


@pytest.mark.parametrize("source", [weibo, events, dblp, synthetic])
def test_direct_prefect_and_dask_give_identical_shards(dask, raw, source):
    options = source(raw)
    direct = prepare(**options, out="direct").manifest
    assert prepare_flow(options | {"out": "flow"}).manifest == direct
    with distributed.get_task_stream(dask) as stream:
        assert prepare_flow(options | {"out": "dask"}, dask.scheduler.address).manifest == direct
    Shards("dask").verify()
    assert 0 < max(task["nbytes"] for task in stream.data) < 20_000  # names of files, and no frames


def test_a_worker_killed_midway_changes_nothing(dask, raw):
    options, alive = weibo(raw), [next(iter(dask.run(os.getpid).values()))]

    def kill(what, share):
        if share and alive:
            os.kill(alive.pop(), signal.SIGKILL)

    context = copy_context()
    context.run(WATCHER.set, Runner(kill))
    spread = context.run(prepare_flow, options | {"out": "dask"}, dask.scheduler.address)
    assert not alive and spread.manifest == prepare(**options, out="direct").manifest
    Shards("dask").verify()


def test_a_bad_line_on_a_worker_is_named_and_leaves_nothing(dask, raw):
    (raw / "a.txt").write_text("".join([*simulate(30), "junk\n", *simulate(90, seed=1)]))
    with pytest.raises(InputError, match=r"raw/a\.txt, line 31"):
        prepare_flow({"source": "weibo", "raw": [raw], "out": "dask"}, dask.scheduler.address)
    assert not Path("dask").exists()


def test_an_address_with_no_scheduler_is_named(raw, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unused, pytest.raises(InputError, match="no Dask scheduler answers"):
        unused.bind(("127.0.0.1", 0))
        prepare_flow(weibo(raw) | {"out": "dask"}, "tcp://{}:{}".format(*unused.getsockname()))


def test_a_worker_without_the_shared_storage_is_named(dask):
    def read(path):
        raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)

    with cluster.cluster_runner(dask.scheduler.address) as runner, pytest.raises(InputError, match="cannot see"):
        list(runner.map(read, [__file__]))


def test_a_lost_scheduler_is_a_fault_that_may_pass(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 5)  # also how long the client tries to reconnect
    inside = {"processes": False, "protocol": "tcp", "n_workers": 1, **LOOPBACK}
    with distributed.LocalCluster(**inside) as workers, cluster.cluster_runner(workers.scheduler_address) as runner:
        results = runner.map(abs, range(100))
        next(results)
        workers.close()
        with pytest.raises(ConnectionError, match="lost its scheduler"):
            list(results)


def test_a_local_cluster_leaves_the_thread_settings_as_they_were(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(Runner, "workers", 1)
    with cluster.cluster_runner("local") as runner:
        assert list(runner.map(abs, [-1])) == [1]
    assert "OMP_NUM_THREADS" not in os.environ
