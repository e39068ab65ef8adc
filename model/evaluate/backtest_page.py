"""The backtest's `report.html`: what it found, the errors by age and origin, calibration, and the top ten."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cassubts.model.evaluate.backtest import ALL, HEADINGS, Backtest
from cassubts.model.evaluate.backtest_options import BacktestOptions
from cassubts.model.evaluate.scoring import LEVELS, calibration, errors
from cassubts.model.report.figures import COLOURS, GREY, picture
from cassubts.model.report.intervals import DRAWS, LEVEL, estimate, resampled_means
from cassubts.model.report.page import Block, Cell, Facts, Finding, Grid, Note, Picture, Section, render
from cassubts.pipeline.shards import Shards
from cassubts.pipeline.task.protocol import Target

_PANELS_ACROSS = 4
_WORST_TAIL = 0.08


def report(done: Backtest, shards: Shards, asked: BacktestOptions) -> str:
    target, best = shards.protocol.target, done.overall.row(0, named=True)
    findings = [_lead(done, target), _calibrated(best), *_ranks(best)]
    notes = [Note(f"Left out: {reason}") for reason in done.failed.values()]
    caption = "Every forecast, the best model first. A calibrated model has up to 5% of outcomes below, and 5% above."
    sections = [
        Section("Summary", [*findings, *notes, Grid(["Model", *HEADINGS.values()], done.overview(), caption)]),
        Section("By age", list(_by(done, "age", "origin"))),
        Section("By origin", list(_by(done, "origin", "age"))),
        Section("Calibration", [_calibration(done, target)]),
        Section("The top ten", list(_top_ten(done))),
        Section("Method", _method(done, shards, asked)),
    ]
    return render("Cascade forecasts, backtested", f"{best['forecasts']:,} forecasts of {shards.protocol}", sections)


def _lead(done: Backtest, target: Target) -> Finding:
    best, *rest = done.overall["model"]
    claim = f"{best} has the lowest MSLE: {done.overall['msle'][0]:.3f}."
    if not rest:
        return Finding("No rival", "neutral", claim, "No other model has a result.")
    first, second = (done.forecasts.filter(model=name) for name in (best, rest[0]))
    gaps = first.select("cascade_id", gap=errors(second, target)["msle"] - errors(first, target)["msle"])
    by_cascade = gaps.group_by("cascade_id", maintain_order=True).agg(pl.sum("gap"), pl.len())
    gap = estimate(np.divide(*resampled_means(by_cascade["gap", "len"].to_numpy().T)))
    evidence = f"The next is {rest[0]}, behind by {gap.value:.3f} ({gap.low:z.3f} to {gap.high:.3f})."
    return Finding(*(("Clear lead", "good") if gap.sign else ("Within noise", "neutral")), claim, evidence)


def _calibrated(best: dict[str, Any]) -> Finding:
    verdict = ("Ranges hold", "good") if max(best["below"], best["above"]) <= _WORST_TAIL else ("Ranges miss", "bad")
    evidence = f"{best['below']:.1%} fell below, and {best['above']:.1%} above."
    return Finding(*verdict, f"Its 90% ranges held {best['coverage']:.1%} of the outcomes.", evidence)


def _ranks(best: dict[str, Any]) -> Iterator[Finding]:
    if (hits := best["top_hits"]) is not None:
        plain = best["top_hits_by_count"]
        verdicts = ("Ranks worse", "bad"), ("Ranks alike", "neutral"), ("Ranks better", "good")
        claim = f"It found {hits:.1f} of the final top ten, on average."
        yield Finding(
            *verdicts[1 + int(np.sign(hits - plain))], claim, f"Sorting by the current count found {plain:.1f}."
        )


def _by(done: Backtest, key: str, other: str) -> Iterator[Block]:
    """Yield a figure and the tables of MSLE and pinball loss for each age, or for each origin."""
    scores, models = done.results.filter(pl.col(key) != ALL, pl.col(other) == ALL), done.overall["model"]
    names, sizes = scores.filter(model=models[0])[key, "forecasts"]
    values = {score: np.array([scores.filter(model=each)[score] for each in models]) for score in ("msle", "pinball")}

    def draw(figure: Figure) -> None:
        for axes, (score, lines) in zip(figure.subplots(1, 2), values.items(), strict=True):
            for number, (model, line) in enumerate(zip(models, lines, strict=True)):
                axes.plot(line, marker="o", label=model, linestyle=("-", "--", ":")[number // len(COLOURS) % 3])
            labelled = range(0, len(names), 1 + len(names) // 9)
            axes.set_xticks(labelled, names[labelled], rotation=30 * (names[labelled].str.len_chars().sum() > 50))
            axes.set(title=f"{HEADINGS[score]} by {key}", xmargin=0.08)
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)

    yield picture(draw, f"Both are on the log scale, and lower is better. Each {key} has other cascades to forecast.")
    for score, lines in values.items():
        rows = [
            [
                Cell(model),
                *(Cell(f"{value:.3f}", strong=value == low) for value, low in zip(line, lines.min(0), strict=True)),
            ]
            for model, line in zip(models, lines, strict=True)
        ]
        counts = [Cell("forecasts"), *(Cell(f"{size:,}") for size in sizes)]
        yield Grid(["Model", *names], [*rows, counts], f"{HEADINGS[score]} by {key}. The lowest is bold.")


def _calibration(done: Backtest, target: Target) -> Picture:
    models, ages = done.overall["model"], done.results.filter(pl.col("age") != ALL)["age"].unique(maintain_order=True)
    down = -(-len(models) // _PANELS_ACROSS)

    def draw(figure: Figure) -> None:
        for number, model in enumerate(models, 1):
            axes = figure.add_subplot(down, _PANELS_ACROSS, number, xlim=(0, 1), ylim=(0, 1), title=model)
            axes.axline((0, 0), slope=1, color=GREY, linewidth=1)
            for age, some in zip(ages, done.forecasts.filter(model=model).sort("age").partition_by("age"), strict=True):
                axes.plot(LEVELS, np.clip(LEVELS, *calibration(some, target)), label=f"age {age}")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter(PercentFormatter(1, decimals=0))
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=8)
        figure.supxlabel("Level of the quantile", fontsize=9)
        figure.supylabel("Outcomes under it", fontsize=9)

    caption = (
        "A calibrated model follows the diagonal. A line above it means that forecasts were too high. Outcomes that "
        "equal a quantile, as zero growth often does, count on whichever side brings the line closer."
    )
    return picture(draw, caption, 0.6 + 2.4 * down)


def _top_ten(done: Backtest) -> Iterator[Block]:
    yield (
        "The cascades of each origin and age are ranked by their forecast total. A hit is one of the first ten that "
        "ends among the ten largest. A model adds to a ranking only if it finds more than the current count."
    )
    scores = done.results.filter(origin=ALL).drop_nulls("top_hits")
    lines = {model: scores.filter(model=model)["top_hits"] for model in done.overall["model"]}
    ages, lines["the current count"] = scores.filter(model=done.overall["model"][0])["age", "top_hits_by_count"]
    if len(ages):
        rows = [[name, *(f"{hits:.1f}" for hits in line)] for name, line in lines.items()]
        yield Grid(["Sorted by", *ages], rows, "Hits out of ten by age, as a mean over the origins.")
    else:
        yield Note("No origin has more than ten cascades at any age, so there is nothing to rank.")


def _method(done: Backtest, shards: Shards, asked: BacktestOptions) -> list[Block]:
    protocol, origins = shards.protocol, done.results["origin"].unique(maintain_order=True)
    text = (
        "At each origin, every model is fitted on the data until then, as cascade-train would fit it, and forecasts "
        "each cascade that reaches one of the ages before the next origin. A fixed-window model is fitted for each "
        "age. If it has no distribution of its own, it gets one from its errors on the latest fifth of the cascades "
        "that had finished by the origin."
    )
    facts = {
        "Origins": ", ".join(origins.filter(origins != ALL))
        + f" ({protocol.timezone})" * (protocol.clock == "seconds"),
        "Cohort": f"{protocol.min_observed:,} or more events by the age, and followed to the horizon",
        "Log scale": protocol.target,
        "Pinball loss": "the mean over the 19 quantiles from 5% to 95%",
        "Interval": f"{LEVEL:.0%}, from {DRAWS:,} resamples of the cascades; it leaves out the luck of training",
        "Seed": str(asked.seed),
        "Shards": shards.fingerprint[:16],
    }
    changes = {
        model: ", ".join(f"{name}={value}" for name, value in each.items()) for model, each in asked.settings.items()
    }
    return [text, Facts(facts | changes | ({"Most epochs": str(asked.epochs)} if asked.epochs else {}))]
