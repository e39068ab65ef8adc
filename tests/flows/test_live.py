import os
import time
from dataclasses import replace

import polars as pl
import pytest
from prefect.client.schemas.filters import ArtifactFilter
from prefect.events.filters import EventFilter

from cassubts import forecast, prepare, score, train
from cassubts.flows import live as flows
from cassubts.flows.live import forecast_flow, score_flow
from cassubts.flows.live_options import LiveOptions
from cassubts.flows.scheduling import alerts
from cassubts.flows.scheduling.archive import Archive
from cassubts.pipeline.errors import InputError
from tests.flows.feeds import DAY, HOUR, START, before, feed, growth_in

NOW = START + 21 * DAY


@pytest.fixture
def live(api, live_run, tmp_path):
    (tmp_path / "feed").mkdir()
    return LiveOptions(live_run.path, [tmp_path / "feed"], tmp_path / "live", over=25)


def deliver(live, moment, change=lambda events: events):
    """Add a file with all that happened since the last one."""
    last = max((int(path.stem) for path in live.raw[0].iterdir()), default=0)
    change(before(moment).filter(pl.col("time") >= last)).write_parquet(live.raw[0] / f"{moment}.parquet")


def test_forecasts_are_shown_archived_for_a_while_and_scored(api, live, live_run):
    live = replace(live, keep="30h")
    for hours in (0, 12, 24, 36):
        deliver(live, NOW + hours * HOUR)
        forecast_flow(live)
    table = forecast_flow(live)  # nothing is new
    direct = forecast(live_run, before(NOW + 36 * HOUR), over=[25])
    latest = pl.read_csv(live.out / "latest.csv", schema_overrides={"cascade_id": pl.String})
    assert latest["cascade_id"].equals(direct["cascade_id"])
    assert latest["total"].to_list() == pytest.approx(direct["total"].to_list())
    artifacts = api.read_artifacts(artifact_filter=ArtifactFilter(key={"any_": ["forecast-live"]}))
    artifact = max(artifacts, key=lambda each: each.created)  # other tests share the server
    assert "over_25" in artifact.data
    assert (live.out / "latest.html").read_text().count("<article>") == min(len(table), flows.SHOWN)
    assert len(list((live.out / "archive").iterdir())) == 3

    scores = score_flow(live)
    assert len(scores.scored) and scores.scored["growth"].equals(growth_in(feed(), scores.scored))
    assert score(live_run, live.out, live.raw).counts == scores.counts
    assert (live.out / "score/report.html").exists()


def test_a_fixed_window_run_shows_open_cascades_only_and_ids_stay_text(live, tmp_path):
    deliver(live, NOW, lambda events: events.with_columns(cascade="=<img src=x>" + pl.col("cascade")))
    shards = prepare("events", raw=live.raw, out=tmp_path / "shards", window="2h", horizon="24h", min_observed=1)
    live = replace(live, run=train(shards.path, "feature-linear", out=tmp_path / "run").path, over=None)
    table = forecast_flow(live)
    assert 10 < len(table) < 40 and (table["observed"] + table["predicted"]).is_sorted(descending=True)
    assert "<img src=x>" not in (page := (live.out / "latest.html").read_text()) and "=&lt;img src=x&gt;" in page
    assert "\n'=<img" in (live.out / "latest.csv").read_text()


def test_a_cascade_alerts_once_also_across_a_kill(api, live, monkeypatch, eventually):
    live, emit, emitted = replace(live, alert=0.5), alerts._emit, []

    def arrived():
        return api.read_events(EventFilter(resource={"labels": {"cassubts.folder": str(live.out)}}), 1).total

    async def counted(events):
        emitted.extend(events)
        await emit(events)

    async def killed(events):
        await counted(events[:1])
        raise RuntimeError("killed")

    deliver(live, NOW)
    monkeypatch.setattr(alerts, "_emit", killed)
    with pytest.raises(RuntimeError, match="killed"):
        forecast_flow(live)
    eventually(lambda: arrived() == 1)
    monkeypatch.setattr(alerts, "_emit", counted)
    first = forecast_flow(live)
    deliver(live, NOW + 6 * HOUR)
    likely = pl.concat([first, forecast_flow(live)]).filter(pl.col("over_25") > 0.5)["cascade_id"]
    assert likely.is_duplicated().any()
    assert sorted(event.payload["cascade_id"] for event in emitted) == sorted(likely.unique())
    assert len(emitted) > 2 and eventually(lambda: arrived() == len(emitted))


def test_a_stale_run_fails_the_check_shows_on_the_page_and_is_retrained(live, live_run, monkeypatch):
    for moment in range(NOW, NOW + 6 * DAY, DAY):
        table = forecast(live_run, before(moment)).with_columns(pl.col("predicted", "low", "high") / 3)
        Archive(live.out / "archive").add(table, moment, live_run.id)
    deliver(live, NOW + 7 * DAY)
    started = []
    monkeypatch.setattr(flows, "run_deployment", lambda name, **how: started.append(name))
    with pytest.raises(InputError, match=r"The run is stale\..*Bias.*has been started"):
        score_flow(live, "prepare-and-train/nightly")
    forecast_flow(live)
    assert started == ["prepare-and-train/nightly"] and "The run is stale" in (live.out / "latest.html").read_text()


def test_a_feed_that_has_stopped_is_named(live):
    deliver(live, NOW)
    forecast_flow(live := replace(live, max_silence="2h"))
    [(_, file)] = Archive(live.out / "archive").files()
    os.utime(file, (time.time() - 3 * HOUR,) * 2)
    with pytest.raises(InputError, match=r"feed has stopped.* 3 h"):
        score_flow(live)
    forecast_flow(live)
    assert "feed has stopped" in (live.out / "latest.html").read_text()


@pytest.mark.parametrize(
    ("wait", "silent", "stopped"), [(DAY, 2 * DAY, False), (300, 2 * HOUR, True), (300, 1800, False)]
)
def test_silence_is_judged_by_the_feeds_own_rhythm(tmp_path, wait, silent, stopped):
    for number in range(12):
        (file := tmp_path / f"{-number}-run.parquet").touch()
        os.utime(file, (time.time() - silent - number * wait,) * 2)
    assert bool(Archive(tmp_path).silence(None)) == stopped
