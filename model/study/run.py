"""The study from end to end: a shard folder in, `results.csv` and `report.html` out."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from cassubts.model.report.folder import check_out, write_out
from cassubts.model.report.spreadsheet import csv_bytes
from cassubts.model.settings import builtin
from cassubts.model.study.options import PeakRule, StudyOptions
from cassubts.pipeline.shards import Shards

if TYPE_CHECKING:
    from cassubts.model.report.page import Finding

COMMAND = "cascade-study"


@dataclass(frozen=True)
class Study:
    opening: list[str]
    """The sentences that the report starts with."""
    findings: list["Finding"]
    results: pl.DataFrame


def study(
    shards: str | Path, out: str | Path | None = None, say: Callable[[str], None] = lambda _: None, **options: Any
) -> Study:
    """Do what `cascade-study` does. The keywords are its options. With no `out`, nothing is drawn or written."""
    asked, opened = StudyOptions(**{name: builtin(value) for name, value in options.items()}), Shards(shards)
    horizons, rule = asked.ladder(opened.protocol), asked.peak_rule(opened.protocol)
    if out is not None:
        check_out(Path(out), COMMAND)
    return _run(opened, None if out is None else Path(out), horizons, rule, asked.seed, say)


def _run(
    shards: Shards, out: Path | None, horizons: list[int], rule: PeakRule, seed: int, say: Callable[[str], None]
) -> Study:
    """XGBoost and matplotlib are loaded only here, once the options are known to be good."""
    from cassubts.model.features import Features
    from cassubts.model.study import experiments, findings, hindsight, opening, results, sections
    from cassubts.model.study.trial import Lab

    say("reading the shards")
    features = Features.fit(shards.view(shards.rows("train"))).table(shards.view())
    lab = Lab(shards, features, hindsight.look_back(shards, horizons, rule), horizons, rule, seed, say)
    done = [
        run(lab) for run in (experiments.feature_groups, experiments.bursts, experiments.activity, experiments.drift)
    ]
    judged = findings.judge(lab, *done)
    found = Study([opening.reach(lab, done[0]), opening.tally(judged)], judged, results.results(lab, done))
    if out:
        say("drawing the report")
        page = sections.report(lab, found.opening, judged, done)
        write_out(out, COMMAND, {"results.csv": csv_bytes(found.results), "report.html": page.encode()})
    return found
