"""The flows of a live feed: one forecasts into a folder, and the other scores what that folder's archive holds."""

import re
import time
from typing import Any

import numpy as np
import polars as pl
from prefect import flow, get_run_logger
from prefect.artifacts import create_table_artifact
from prefect.deployments import run_deployment
from pydantic import with_config

from cassubts.flows.forecast import read_and_forecast
from cassubts.flows.live_options import LiveOptions
from cassubts.flows.scheduling.alerts import alert
from cassubts.flows.scheduling.archive import Archive
from cassubts.flows.scheduling.tasks import as_task
from cassubts.flows.score import ARCHIVE, score
from cassubts.model.evaluate.outcomes import Scores, posted_of
from cassubts.model.report import ranking
from cassubts.model.report.folder import check_out, write_out
from cassubts.model.report.spreadsheet import csv_bytes
from cassubts.model.run import Run
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.storage.locks import lock
from cassubts.pipeline.storage.outputs import replace_file
from cassubts.pipeline.task.durations import DAY

with_config(extra="forbid")(LiveOptions)

SHOWN = 20
SCORED_SPAN, SCORED_FILES = 30 * DAY, 1000
_STALE = ".stale"


@flow(name="forecast", persist_result=False)
def forecast_flow(live: LiveOptions) -> pl.DataFrame:
    """Forecast the open cascades of the newest raw files, archive the result, and raise any alerts.

    Args:
        live: The keys of a job's forecast table.
    """
    table = as_task("Forecast", lambda: _refresh(live), retried=True)
    _show(live, "forecast", table.head(SHOWN), "The cascades that are expected to end largest")
    return table


@flow(name="score", persist_result=False)
def score_flow(live: LiveOptions, retrain: str | None = None) -> Scores:
    """Score the recent archive of a forecast job. The flow fails if the run is stale or the feed has stopped.

    Args:
        live: The keys of that job's forecast table.
        retrain: The deployment to start if the run is stale, as FLOW/NAME.
    """
    scores = as_task("Score", lambda: _score(live), retried=True)
    _show(live, "scores", scores.results.filter(pl.col("by") != "day"), "Forecasts against what happened")
    which = "The run is stale." if scores.judges_this_run else "The runs before this one were stale."
    stale = " ".join([which, *scores.warnings]) if scores.warnings else ""
    replace_file(live.out / _STALE, stale.encode())
    if stale and retrain and scores.judges_this_run:
        run_deployment(retrain, timeout=0, as_subflow=False)
        stale += f" {retrain} has been started."
    if problems := " ".join(filter(None, [_stopped(live), stale])):
        raise InputError(f"{problems} See {live.folders('score')['out'] / 'report.html'}")
    return scores


def _refresh(live: LiveOptions) -> pl.DataFrame:
    run, archive, log = Run(live.run, live.device, live.model), Archive(live.out / ARCHIVE), get_run_logger()
    protocol, keep = run.protocol, live.kept(run.protocol)
    check_out(live.out, live.COMMAND, live.FILES)
    live.out.mkdir(parents=True, exist_ok=True)
    with lock(live.out / ".lock", "ab"):
        asked: dict[str, Any] = {
            "over": live.sizes,
            "explain": run.record["gives_ranges"],
            "cache": live.folders("forecast")["cache"],
        }
        if not protocol.any_age and (files := archive.files()):  # what had closed by the last forecast need not be read
            asked["since"] = min(files[-1][0], int(time.time())) - protocol.horizon
        table, shards = read_and_forecast(run, live.raw, say=log.info, **asked, **live.reading)
        moment = shards.manifest["moment"]
        closes = posted_of(table, protocol) + protocol.horizon
        total = pl.col("observed") + pl.col("predicted")
        table = table.filter(closes > moment).sort(total, descending=True, nulls_last=True, maintain_order=True)
        archive.add(table.with_columns(horizon=protocol.horizon), moment, run.id)
        oldest = min(moment, int(time.time())) - keep  # so that a date far in the future empties no archive
        archive.drop_before(oldest)

        stale = (live.out / _STALE).read_text() if (live.out / _STALE).exists() else ""
        warnings, top = list(filter(None, [_stopped(live), stale])), table.head(SHOWN)
        page = ranking.page(run, top, _times(shards, top), len(table), moment, warnings)
        write_out(live.out, live.COMMAND, dict(zip(live.FILES, (csv_bytes(table), page.encode()), strict=True)))
        log.info("Forecast %s cascades into %s", f"{len(table):,}", live.out)
        for warning in warnings:
            log.warning(warning)
        if live.alert is not None:
            likely = table.filter(pl.col(f"over_{live.sizes[0]}") > live.alert)
            log.info("Alerts: %s", alert(live.out / "alerts.parquet", likely, live.sizes[0], moment, oldest))
    return table


def _score(live: LiveOptions) -> Scores:
    run, archive = Run(live.run, live.device), Archive(live.out / ARCHIVE)
    recent = archive.sample(SCORED_SPAN + run.protocol.horizon, SCORED_FILES)
    return score(run, recent or archive.folder, live.raw, **live.folders("score"), **live.reading)


def _times(shards: Shards, top: pl.DataFrame) -> list[Array]:
    """Return the ages of each cascade's events so far."""
    rows = np.array([shards.row_of(name) for name in top["cascade_id"]])
    if not len(rows):
        return []
    events = shards.any_age().events(rows) if shards.protocol.any_age else shards.graphs(rows).events
    return np.split(events["time"], events.offsets[1:-1])


def _stopped(live: LiveOptions) -> str:
    silent = Archive(live.out / ARCHIVE).silence(live.patience())
    return f"The feed has stopped: no newer data has been forecast for {ranking.roughly(silent)}." if silent else ""


def _show(live: LiveOptions, kind: str, table: pl.DataFrame, description: str) -> None:
    key = re.sub("[^a-z0-9]+", "-", f"{kind} {live.out.name}".lower())
    rows = table.with_columns(pl.col(pl.Float64).round(3), pl.col(pl.Datetime).cast(pl.String)).to_dicts()
    create_table_artifact(rows, key=key, description=description)
