"""A month of the forum, replayed hour by hour through the flows of a live feed, with kills along the way.

After the month the feed goes on for ten days with every reply doubled, to see when the run is called stale.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks.harness import WORK, Row, measure, real

HOUR, DAY = 3600, 86_400
START, HORIZON = int(datetime.fromisoformat("2023-07-01T00:00+08:00").timestamp()), 3 * DAY
END = START + 31 * DAY
MOMENTS = [*range(START + HOUR, END + 1, HOUR), *range(END + 6 * HOUR, END + 10 * DAY + 1, 6 * HOUR)]
OVER, ALERT = 200, 0.5
LIFETIME = 20, 120  # seconds until the next kill


def run_slow() -> Iterator[Row]:
    WORK.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=WORK) as scratch, patch.dict(os.environ, PREFECT_HOME=scratch):
        from cassubts.flows.scheduling.server import prefect_server  # Prefect reads its home when it is imported

        with prefect_server(port=0, ui=False) as address:
            yield from _replay(Path(scratch), f"{address}/api")


def _replay(folder: Path, api: str) -> Iterator[Row]:
    (raw := folder / "feed").mkdir()
    history = _events().filter(pl.col("time") < START)
    for (recent,), part in history.group_by(pl.col("time") >= START - 7 * DAY):
        part.write_parquet(raw / ("0-last-week.parquet" if recent else "0-history.parquet"))
    task = "--window", "any", "--horizon", "3d", "--min-observed", 61, "--timezone", "Asia/Shanghai"
    measure("cascade-prep", "events", "--raw", raw, "--out", folder / "shards", *task)
    measure("cascade-train", "--shards", folder / "shards", "--out", folder / "run")

    kills, rng = 0, np.random.default_rng(0)
    command = [sys.executable, "-m", "benchmarks.live", folder]
    env = os.environ | {"PREFECT_API_URL": api, "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"}
    while True:
        with suppress(subprocess.TimeoutExpired):  # which sends SIGKILL
            subprocess.run(command, env=env, check=True, timeout=rng.uniform(*LIFETIME))
            break
        kills += 1

    yield _scores(folder)
    yield _alerts(folder, kills)
    verdicts = {int(path.name): path.read_text() for path in (folder / "done").iterdir() if path.read_text()}
    month = [verdict for moment, verdict in verdicts.items() if moment <= END]
    alarms = len(month) - month.count("quiet")
    yield Row("Daily staleness checks that fire in the real month", f"{alarms} of {len(month)}", target="none")
    days = [(moment - END) // DAY for moment, verdict in verdicts.items() if moment > END and verdict != "quiet"]
    yield Row("Days of doubled replies until one fires", str(min(days, default="never")), target="it fires")


def _scores(folder: Path) -> Row:
    places = "--run", folder / "run", "--forecasts", folder / "live", "--raw", folder / "feed"
    measure("cascade-score", *places, "--out", folder / "score")
    ours, events = pl.read_csv(folder / "score/results.csv").row(0, named=True), pl.read_parquet(folder / "feed")
    ages = events.group_by(cascade_id=pl.col("cascade").cast(pl.String)).agg(
        posted=pl.min("time"), ages=(pl.col("time") - pl.min("time")).sort()
    )
    joined = pl.read_parquet(folder / "live/archive").join(ages, "cascade_id")
    closed = joined.filter(pl.col("posted") + HORIZON <= events["time"].max() + 1)
    growth = np.array(
        [np.diff(np.searchsorted(times, [age, HORIZON]))[0] for age, times in closed["age", "ages"].iter_rows()]
    )
    msle = np.mean(np.log2((closed["predicted"].to_numpy() + 1) / (growth + 1)) ** 2)
    measured, plain = f"{ours['forecasts']:,}, {ours['msle']:.6f}", f"{len(closed):,}, {msle:.6f}"
    return Row("Forecasts scored and their MSLE, against a plain join", measured, plain, target="equal")


def _alerts(folder: Path, kills: int) -> Row:
    from prefect import get_client
    from prefect.events.filters import EventFilter

    with get_client(sync_client=True) as client:
        pages = [client.read_events(EventFilter.model_validate({"event": {"prefix": ["cassubts."]}}), limit=50)]
        while pages[-1].next_page:
            pages.append(client.read_events_page(pages[-1].next_page))
    alerted = [event.payload["cascade_id"] for page in pages for event in page.events]
    likely = pl.read_parquet(folder / "live/archive").filter(pl.col(f"over_{OVER}") > ALERT)["cascade_id"]
    measured = f"{len(alerted):,} for {len(set(alerted)):,} cascades"
    return Row(f"Alerts, with {kills} kills", measured, f"{likely.n_unique():,} passed the level", target="one each")


def _events() -> pl.DataFrame:
    events = pl.read_parquet(real("forum/events.parquet"))
    replies = events.filter(pl.col("time") >= END, pl.col("time") > pl.min("time").over("cascade"))
    return pl.concat([events, replies.with_columns(user=pl.col("user") + events["user"].max() + 1)])


def _work(folder: Path) -> None:
    """Deliver each hour's file and run the flows, going on from wherever the last process was killed."""
    from cassubts.flows.live import forecast_flow, score_flow
    from cassubts.pipeline.errors import InputError

    live = {"run": folder / "run", "raw": [folder / "feed"], "out": folder / "live", "over": OVER, "alert": ALERT}
    events = _events().filter(pl.col("time").is_between(START, MOMENTS[-1]))
    (folder / "done").mkdir(exist_ok=True)
    for last, moment in zip([START, *MOMENTS], MOMENTS, strict=False):
        if (done := folder / "done" / str(moment)).exists():
            continue
        events.filter(pl.col("time").is_between(last, moment, closed="left")).write_parquet(folder / "next")
        (folder / "next").replace(folder / "feed" / f"{moment}.parquet")
        forecast_flow(live)
        verdict = ""
        if (moment - START) % DAY == 0:
            try:
                verdict = "quiet" if score_flow(live) else ""
            except InputError as error:
                verdict = str(error)
        (folder / "next").write_text(verdict)
        (folder / "next").replace(done)


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
