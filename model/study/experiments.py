"""The four experiments, each with its trials or why the data cannot support them, and the table of their results."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from cassubts.model.features import Features
from cassubts.model.features.matrix import GROUPS, FeatureMatrix
from cassubts.model.report.intervals import estimate
from cassubts.model.study.trial import Experiment, Lab, of_the_paper, too_small
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.task.durations import DAY
from cassubts.pipeline.task.protocol import ALL_HOURS

ALL, PAPERS, AVERAGE = "all features", "the paper's features", "average growth"
WITH_TEXT, HAS_TEXT = "content, on posts with text", "whether a post has text"
STRENGTHS = "strong burst", "weak burst", "no burst"
PEAK_COUNTS = "several peaks", "one peak"
HOURS = {"quiet hours": (0, 8), "busy hours": (8, 23)}
PERIODS = "later period", "same period"

_SCORES = ("rmse", "msle", "bias", "power", "rmse_factor", "power_loss")
_ENDS = ("", "_low", "_high")
_SCHEMA = {
    **dict.fromkeys(("experiment", "group", "horizon"), pl.String),
    **dict.fromkeys(("horizon_ticks", "cascades", "train", "test"), pl.Int64),
    **dict.fromkeys(("share", *(score + end for score in _SCORES for end in _ENDS)), pl.Float64),
    "note": pl.String,
}
_TO_GET = {
    "following": "to get it, give cascade-prep --follows, or --posts with follower counts",
    "content": "to get it, give cascade-prep --posts with the text of each post",
    "context": "this source gives no time of day or other context",
}


def feature_groups(lab: Lab) -> Experiment:
    experiment, everyone = Experiment("features"), len(lab.shards)
    lab.run(experiment, ALL, inputs=lab.features)
    lab.run(experiment, PAPERS)
    lab.run(experiment, AVERAGE, inputs=lab.features.only())
    for group, name in GROUPS.items():
        if group not in lab.features.groups:
            experiment.skip(name, everyone, _TO_GET[group])
            continue
        ours, papers = lab.features.only(group), lab.paper_features.only(group)
        lab.run(experiment, name, inputs=papers if papers.names else ours)
        if 0 < len(papers.names) < len(ours.names):
            lab.run(experiment, f"{name}, extended", inputs=ours)
    if "content.length" in lab.features.names and not (has_text := lab.features["content.length"] > 0).all():
        # Which posts lack a text may say more than any text does, so the two are also scored apart.
        lab.run(experiment, WITH_TEXT, has_text, lab.paper_features.only("content"))
        lab.run(experiment, HAS_TEXT, inputs=FeatureMatrix.of({"content.has_text": has_text}, everyone))
    return experiment


def bursts(lab: Lab) -> Experiment:
    experiment, peaks = Experiment("bursts"), lab.hindsight.peaks
    strong = peaks.largest(peaks["height"]) > strong_above(lab)
    members = strong, (peaks.sizes > 0) & ~strong, peaks.sizes == 0, peaks.sizes > 1, peaks.sizes == 1
    for name, mask in zip((*STRENGTHS, *PEAK_COUNTS), members, strict=True):
        if reason := no_room_for_peaks(lab):
            experiment.skip(name, int(mask.sum()), reason)
        else:
            lab.run(experiment, name, mask)
    return experiment


def no_room_for_peaks(lab: Lab) -> str | None:
    if lab.rule.intervals > lab.rule.k:
        return None
    return (
        f"the horizon holds only {lab.rule.intervals} intervals, too few for one to stand out at {lab.rule.k:g} times "
        "their mean: prepare a longer --horizon, or lower --peak-k"
    )


def strong_above(lab: Lab) -> float:
    """Return the mean height of the training cascades' peaks. A cascade with a taller one had a strong burst."""
    heights = lab.hindsight.peaks.take(lab.shards.rows("train"))["height"]
    return float(heights.mean()) if len(heights) else 0.0


def activity(lab: Lab) -> Experiment:
    experiment, kept = Experiment("activity"), lab.shards.protocol.hours
    for name, (start, stop) in HOURS.items():
        if reason := no_time_of_day(lab):
            experiment.skip(name, 0, reason)
        elif kept != ALL_HOURS and ((np.arange(start, stop) - kept[0]) % 24 >= (kept[1] - kept[0]) % 24).all():
            experiment.skip(name, 0, "cascade-prep kept only hours {}-{}: pass it --hours 0-24".format(*kept))
        else:
            lab.run(experiment, name, lab.shards.cascades["hour"].is_between(start, stop, "left").to_numpy())
    return experiment


def no_time_of_day(lab: Lab) -> str | None:
    cascades, clock = lab.shards.cascades, lab.shards.protocol.clock
    if clock != "seconds":
        return f"time is counted in {clock}, so there is no time of day"
    if cascades["hour"].n_unique() == 1:
        return "every post has the same time of day, so the real ones are not known"
    return None


def drift(lab: Lab) -> Experiment:
    """Fit on 60% of the earlier half of the posts, stop on 10%, and test on the other 30% and on the later half."""
    experiment, posted = Experiment("drift"), lab.shards.cascades["posted"].to_numpy()
    cut = later_from(posted)
    early = np.random.default_rng(lab.seed).permutation(cut)
    train, val, held_out = map(np.sort, np.split(early, [cut * 6 // 10, cut * 7 // 10]))
    later = np.arange(cut, len(posted))
    reason = too_small(len(train), min(len(held_out), len(later)))
    if not cut:
        reason = "every cascade has the same post time, so there is no earlier and later period"
    elif lab.shards.protocol.clock == "seconds" and np.ptp(posted) < 2 * DAY:
        reason = "the posts span less than two days, so drift cannot be told from the time of day"
    if reason:
        for name, size in zip(PERIODS, (len(later), cut), strict=True):
            experiment.skip(name, size if cut else 0, reason)
        return experiment
    lab.progress("drift", None)
    refitted = Features.fit(lab.shards.view(train)).side_table(lab.shards.cascades)
    trials = lab.trials(
        of_the_paper(lab.features.only("repost", "dynamics").join(refitted)), train, val, later, held_out
    )
    experiment.trials.update(zip(PERIODS, trials, strict=True))
    experiment.sizes.update(zip(PERIODS, (len(later), cut), strict=True))
    return experiment


def later_from(posted: Array) -> int:
    """Return the row nearest the middle at which the rising post times change, or 0 if they never do."""
    changes = np.flatnonzero(np.diff(posted)) + 1
    return int(changes[np.abs(changes - len(posted) / 2).argmin()]) if len(changes) else 0


def results(lab: Lab, experiments: list[Experiment]) -> pl.DataFrame:
    """What could not be scored has one row, with the reason in `note`."""
    table = pl.DataFrame([row for experiment in experiments for row in _rows(lab, experiment)], _SCHEMA)
    return table.with_columns(pl.col(pl.Float64).fill_nan(None).round(6))


def _rows(lab: Lab, experiment: Experiment) -> Iterator[dict[str, Any]]:
    for name, size in experiment.sizes.items():
        about = {"experiment": experiment.name, "group": name, "cascades": size, "share": size / len(lab.shards)}
        if name in experiment.skipped:
            yield {**about, "note": experiment.skipped[name]}
            continue
        trial = experiment.trials[name]
        for rung, ticks in enumerate(lab.horizons):
            row = {"horizon": lab.horizon(rung), "horizon_ticks": ticks, "train": trial.train, "test": len(trial.test)}
            for score in _SCORES:
                row |= zip((score + end for end in _ENDS), estimate(getattr(trial, score)[rung]), strict=True)
            yield about | row
