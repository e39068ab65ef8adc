"""The report: the findings, a section for each experiment, and how the numbers were made."""

from collections.abc import Callable, Iterator

from cassubts.model.features.matrix import GROUPS
from cassubts.model.report.intervals import DRAWS, LEVEL, estimate
from cassubts.model.report.page import (
    Block,
    Cell,
    Facts,
    Finding,
    Grid,
    Note,
    Section,
    listed,
    number,
    percent,
    render,
    sentence,
)
from cassubts.model.study import figures
from cassubts.model.study.examples import tallest_late_peak
from cassubts.model.study.experiments import ALL, HAS_TEXT, HOURS, PERIODS, WITH_TEXT, no_time_of_day, strong_above
from cassubts.model.study.trial import FEWEST_TEST, Experiment, Lab
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.task.durations import format_moment

PAPER = "Cao, Liu and Xu, “Why cannot long-term cascade be predicted?”, R. Soc. Open Sci. 8: 202245 (2021)"
_SCORES = ("RMSE", "rmse", number), ("MSLE", "msle", number), ("Power", "power", percent)


def report(lab: Lab, opening: list[str], findings: list[Finding], experiments: list[Experiment]) -> str:
    features, bursts, activity, drift = experiments
    overall = features.trials.get(ALL)
    sections = [
        Section("Findings", [*opening, *findings]),
        Section("Features", list(_features(lab, features))),
        Section("Bursts", [*_bursts(lab, bursts), *figures.by_peaks(lab, bursts, overall), *_strata(lab, bursts)]),
        Section("Activity", [_activity(lab), *figures.by_hour(lab, activity, overall), *_strata(lab, activity)]),
        Section("Drift", [*_drift(lab, drift), *figures.by_period(lab, drift), *_strata(lab, drift)]),
        Section("Method", _method(lab)),
    ]
    subtitle = f"{len(lab.shards):,} cascades of {lab.shards.protocol}"
    return render("How far ahead can these cascades be predicted?", subtitle, sections)


def _features(lab: Lab, features: Experiment) -> Iterator[Block]:
    yield (
        "XGBoost is fitted anew for each group of features and each horizon. Power is the share of MSLE that it saves "
        "over assuming average growth: 0% is no better, and 100% is a perfect forecast. Each group has the paper's "
        "own features, on which its findings are judged. An extended group, and “all features”, have ours too."
    )
    yield from figures.by_group(lab, features)
    ends = sorted({0, len(lab.horizons) - 1})
    columns = [
        (f"{label} at {lab.horizon(rung)}", score, rung, shown) for label, score, shown in _SCORES for rung in ends
    ]
    if len(ends) > 1:
        columns.insert(2, ("RMSE factor", "rmse_factor", -1, number))
        columns.append(("Power lost", "power_loss", -1, percent))
    rows: list[list[str | Cell]] = [
        [name, *(_cell(getattr(trial, score)[rung], shown) for _, score, rung, shown in columns)]
        for name, trial in features.trials.items()
    ]
    if rows:
        yield Grid(["Features", *(label for label, *_ in columns)], rows, "Small figures are 95% intervals.")
    if WITH_TEXT in features.sizes:
        yield Note(
            f"{percent(1 - features.sizes[WITH_TEXT] / len(lab.shards))} of the posts have no text. Which posts lack "
            f"one may predict growth by itself, and that is no finding about content: see “{HAS_TEXT}”, and judge "
            f"content by “{WITH_TEXT}”, which has its own training and test rows."
        )
    yield from _left_out(features)


def _bursts(lab: Lab, bursts: Experiment) -> Iterator[Block]:
    rule, duration = lab.rule, lab.shards.protocol.duration
    yield (
        f"Events are counted per {duration(rule.interval)}, from the post to {duration(lab.shards.protocol.horizon)}. "
        f"A peak is the highest count within {rule.w} intervals on each side, is at least {rule.k:g} times the "
        f"cascade's mean, and differs from the peak before it by more than {rule.m:g}. These labels look at the "
        "future: they sort cascades into strata, each with its own model, and are never inputs."
    )
    if threshold := strong_above(lab):
        yield (
            f"A burst is strong if a peak is taller than {number(threshold)} events, the average over the training "
            f"cascades. {percent((tallest_late_peak(lab) > 0).mean())} of the cascades have a peak after the window. "
            "Larger cascades have a larger RMSE anyway; MSLE shows whether a stratum is also harder for its size."
        )
    if not lab.shards.protocol.later_edges:
        yield Note("Figure 3 has no tree, which needs the edges after the window: pass --later-edges to cascade-prep.")
    yield from figures.by_strength(lab, bursts)


def _activity(lab: Lab) -> str:
    spans = listed([f"{name} ({start}:00 to {stop}:00)" for name, (start, stop) in HOURS.items()])
    zone = lab.shards.protocol.timezone
    hint = " If that is not where the users live, pass --timezone to cascade-prep." * (zone == "UTC")
    hours = "" if no_time_of_day(lab) else f" Hours are in {zone}.{hint}"
    return f"Posts made in {spans} get a model each.{hours}"


def _drift(lab: Lab, drift: Experiment) -> Iterator[Block]:
    def posted(row: int) -> str:
        protocol, tick = lab.shards.protocol, lab.shards.cascades["posted"][row]
        return format_moment(tick, "seconds", protocol.timezone)[:16] if protocol.clock == "seconds" else str(tick)

    if drift.trials:
        cut = drift.sizes[PERIODS[1]]
        yield (
            f"One model is fitted on posts from {posted(0)} to {posted(cut - 1)}. It is tested on held-out posts of "
            f"that same period, and on all the posts from {posted(cut)} to {posted(-1)}. "
            "Without drift, the two errors agree."
        )


def _strata(lab: Lab, experiment: Experiment) -> Iterator[Block]:
    rows: list[list[str | Cell]] = []
    for name, size in experiment.sizes.items():
        trial = experiment.trials.get(name)
        counts = [f"{trial.train:,}", f"{len(trial.test):,}"] if trial else ["", ""]
        scores = [_cell(getattr(trial, score)[-1], shown) if trial else "" for _, score, shown in _SCORES]
        rows.append([name, f"{size:,}", percent(size / len(lab.shards)), *counts, *scores])
    if experiment.trials:
        scored = [f"{label} at {lab.horizon(-1)}" for label, *_ in _SCORES]
        yield Grid(["Stratum", "Cascades", "Share", "Train", "Test", *scored], rows)
    yield from _left_out(experiment)


def _left_out(experiment: Experiment) -> Iterator[Note]:
    for reason in dict.fromkeys(experiment.skipped.values()):
        names = listed([name for name, its in experiment.skipped.items() if its == reason])
        yield Note(f"Left out: {names}. {sentence(reason)}")


def _method(lab: Lab) -> list[Block]:
    shards = lab.shards
    splits = listed([f"{len(shards.rows(name)):,} {name}" for name in ("train", "val", "test")])
    sizes = {
        GROUPS[group]: [len(each.only(group).names) for each in (lab.paper_features, lab.features)] for group in GROUPS
    }
    counts = [f"{ours} for {name} ({papers} from the paper)" for name, (papers, ours) in sizes.items() if ours]
    facts = {
        "Paper": PAPER,
        "Split": f"{shards.protocol.split}: {splits}; a stratum with under {FEWEST_TEST} in test is scored on val too",
        "Horizons": ", ".join(map(lab.horizon, range(len(lab.horizons)))),
        "Features": listed(counts),
        "Model": f"XGBoost, stopped early on val, seed {lab.seed}",
        "Scores": f"on test: RMSE from trees fitted on counts, and MSLE from trees on {shards.protocol.target}",
        "Intervals": f"{LEVEL:.0%}, from {DRAWS:,} resamples of the test cascades; they leave out the luck of training",
        "Verdicts": "a difference counts if its interval leaves out 0; a finding holds if it does in RMSE and MSLE",
        "Shards": shards.fingerprint,
    }
    return [Facts(facts)]


def _cell(draws: Array, shown: Callable[[float], str]) -> Cell:
    value, low, high = map(shown, estimate(draws))
    return Cell(value, f"{low} to {high}" if low != high else "")
