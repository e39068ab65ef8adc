import errno
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from uuid import uuid4

import pytest
from prefect import tags
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter
from prefect.exceptions import ParameterTypeError

from benchmarks.simulate import simulate
from cassubts.flows.prepare import prepare_flow
from cassubts.flows.scheduling import tasks
from cassubts.flows.summary import markdown_summary
from cassubts.flows.train import train_flow
from cassubts.model.train_options import TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.prepare import prepare
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.stages import order as build
from cassubts.pipeline.storage.locks import lock
from cassubts.pipeline.task.options import PrepOptions

STAGES = {"Check inputs", "Read input", "Build graphs and snapshots", "Choose cohort", "Split", "Publish"}


@pytest.fixture
def options(tmp_path):
    (raw := tmp_path / "dump.txt").write_text("".join(simulate(60)))
    return {"source": "weibo", "raw": [raw], "out": tmp_path / "out", "until": "2020-01-01"}


@pytest.fixture
def runs(api):
    """Selects this test's flow runs."""
    with tags(tag := uuid4().hex):
        yield FlowRunFilter(tags={"all_": [tag]})


@pytest.fixture
def faults(api, monkeypatch):
    """Things that happen in the split stage, one a try."""
    faults, split = [], build.split
    monkeypatch.setattr(tasks, "RETRY_DELAYS", [0.01] * 3)

    def faulty(*arguments):
        fault = faults.pop(0) if faults else lambda: None
        if isinstance(fault, Exception):
            raise fault
        fault()
        return split(*arguments)

    monkeypatch.setattr(build, "split", faulty)
    return faults


def test_a_flow_run_has_named_tasks_a_summary_and_the_shards_of_a_direct_run(api, runs, options, eventually, tmp_path):
    manifest = prepare_flow(options).manifest
    assert manifest == prepare(**options | {"out": tmp_path / "direct"}).manifest
    [run] = api.read_flow_runs(flow_run_filter=runs)
    assert run.state.is_completed() and run.parameters["options"]["source"] == "weibo"
    [artifact] = api.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id={"any_": [run.id]}))
    assert f"| kept | {manifest['counts']['kept']} |" in artifact.data and "dropped: posted outside" in artifact.data
    eventually(lambda: {each.name for each in api.read_task_runs(flow_run_filter=runs)} > STAGES)
    assert prepare_flow(options).up_to_date


@pytest.mark.parametrize("wrong", [{"windw": "2h"}, {"min_observed": "many"}, {"split": "sideways"}], ids=str)
def test_parameters_are_typed(api, options, wrong):
    with pytest.raises(ParameterTypeError, match=next(iter(wrong))):
        prepare_flow(options | wrong)


def test_passing_faults_are_retried(options, faults):
    faults += [OSError(errno.ESTALE, "Stale file handle"), TimeoutError("slow"), OSError(errno.EIO, "I/O error")]
    assert prepare_flow(options).manifest == Shards(options["out"]).manifest
    assert not faults


def test_a_file_that_was_still_being_copied_is_read_again(options, faults):
    faults.append(lambda: options["raw"][0].write_text("".join(simulate(70))))
    assert prepare_flow(options).manifest["counts"]["read"] == 70


@pytest.mark.parametrize(
    "fault",
    [InputError("a bad line"), OSError(errno.ENOSPC, "No space"), PermissionError("not yours"), KeyError("a bug")],
    ids=repr,
)
def test_other_faults_fail_at_once_with_their_cause_and_keep_the_shards(api, runs, options, faults, fault):
    good = prepare(**options).manifest
    faults += [fault, fault]
    with pytest.raises(type(fault)):
        prepare_flow(options | {"window": "2h"})
    [run] = api.read_flow_runs(flow_run_filter=runs)
    assert run.state.is_failed() and fault.args[-1] in run.state.message
    assert len(faults) == 1 and Shards(options["out"]).manifest == good


def test_a_file_name_stays_text_in_the_summary(options):
    prepared = prepare(**options)
    prepared.manifest["notes"] = ["x\n![a](b)<img>.txt has a bad line."]
    lines = markdown_summary(prepared).splitlines()
    assert [line[:4] for line in lines if "<img>" in line] == ["    "]


def test_training_is_skipped_unless_the_shards_or_settings_changed(api, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def trains(changed=None, **training):
        before = record.stat().st_ino, record.read_bytes()
        train_flow(PrepOptions(**options | (changed or {})), TrainOptions("mean", **training))
        return (record.stat().st_ino, record.read_bytes()) != before

    record = train_flow(options, {"model": "mean"}).path / "run.json"
    assert record.resolve() == (tmp_path / "runs" / "out-mean" / "run.json").resolve()
    assert not trains()
    assert trains(seed=1) and not trains(seed=1)
    assert trains({"force": True}, seed=1)
    options["raw"][0].write_text("".join(simulate(70)))
    assert trains(seed=1)
    record.with_name("predictions.parquet").write_bytes(b"damaged")
    assert trains(seed=1)


def test_a_setting_counts_by_its_value_however_it_is_given(api, options, tmp_path):
    def trained(**training):
        return train_flow(options, TrainOptions("feature-deep", tmp_path / "run", **training)).metrics["seconds"]

    assert trained(epochs=1) == trained(settings={"epochs": "1"}) != trained(epochs=2)


def test_two_simultaneous_flows_train_once(api, options, tmp_path):
    training = TrainOptions("mean", tmp_path / "run")
    with ThreadPoolExecutor() as threads:
        first, second = (threads.submit(copy_context().run, train_flow, options, training) for _ in range(2))
    assert first.result().metrics["seconds"] == second.result().metrics["seconds"]


def test_jobs_take_turns_however_they_are_started(monkeypatch):
    monkeypatch.setenv("PREFECT__RUNTIME__DEPLOYMENT__ID", str(uuid4()))
    with tasks.taking_turns() as turn, pytest.raises(BlockingIOError):
        lock(Path(turn.name), "ab", wait=False)
