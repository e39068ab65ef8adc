"""The study from end to end: a shard folder in, `results.csv` and `report.html` out."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from cassubts.model.report.folder import check_out, write_out
from cassubts.model.report.spreadsheet import csv_bytes
from cassubts.model.settings import builtin
from cassubts.model.study.options import StudyOptions
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.stages.runner import Progress, silent

if TYPE_CHECKING:
    from cassubts.model.report.page import Finding

COMMAND = "cascade-study"


@dataclass(frozen=True)
class Study:
    opening: list[str]
    """The sentences that the report starts with."""
    findings: list[Finding]
    results: pl.DataFrame


def study(shards: str | Path, out: str | Path | None = None, progress: Progress = silent, **options: Any) -> Study:
    """Do what `cascade-study` does. The keywords are its options. With no `out`, nothing is drawn or written."""
    asked, opened = StudyOptions(**{name: builtin(value) for name, value in options.items()}), Shards(shards)
    horizons, rule = asked.ladder(opened.protocol), asked.peak_rule(opened.protocol)
    if out is not None:
        check_out(Path(out), COMMAND)

    # XGBoost and matplotlib are loaded only once the options are known to be good.
    from cassubts.model.features import Features
    from cassubts.model.study import experiments, findings, hindsight, sections, trial

    progress("reading the shards", None)
    features = Features.fit(opened.view(opened.rows("train"))).table(opened.view())
    lab = trial.Lab(opened, features, hindsight.look_back(opened, horizons, rule), horizons, rule, asked.seed, progress)
    done = [experiments.feature_groups(lab), experiments.bursts(lab), experiments.activity(lab), experiments.drift(lab)]
    judged = findings.judge(lab, *done)
    found = Study([findings.reach(lab, done[0]), findings.tally(judged)], judged, experiments.results(lab, done))
    if out is not None:
        progress("drawing the report", None)
        page = sections.report(lab, found.opening, judged, done)
        write_out(Path(out), COMMAND, {"results.csv": csv_bytes(found.results), "report.html": page.encode()})
    return found
