"""The figures of a comparison, for one shard folder."""

import math
from collections.abc import Sequence
from itertools import pairwise
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure

from cassubts.model.compare.standings import Standings
from cassubts.model.registry import DEFAULT_MODEL
from cassubts.model.report.figures import COLOURS, GREY, INK, picture
from cassubts.model.report.intervals import LEVEL
from cassubts.model.report.page import Picture
from cassubts.pipeline.ragged import Array

_PANELS_ACROSS, _MOST_POINTS, _SIZE_GROUPS = 5, 3000, 6


def gaps_from_best(standings: Standings) -> Picture:
    best, *rest = standings.ranking
    caption = (
        f"Each model's test MSLE less that of the best, with a {LEVEL:.0%} paired bootstrap interval. "
        "A grey interval holds zero: that model is within noise of the best."
    )
    return _gaps(standings, rest, best, f"Difference from {best}", caption)


def ablations(standings: Standings) -> Picture:
    caption = (
        f"What taking out each part of CasSubTS adds to its test MSLE of {standings.score(DEFAULT_MODEL, 'msle'):.3f}. "
        "A part helps if its interval is wholly above zero."
    )
    return _gaps(standings, standings.ablations, DEFAULT_MODEL, "Ablations", caption)


def _gaps(standings: Standings, models: Sequence[str], other: str, title: str, caption: str) -> Picture:
    def draw(figure: Figure) -> None:
        axes, gaps = figure.subplots(), [standings.gap(model, other) for model in models]
        for place, gap in enumerate(gaps):
            colour = {1: COLOURS[0], 0: GREY, -1: COLOURS[1]}[gap.sign]
            axes.plot([gap.low, gap.high], [place, place], color=colour)
            axes.plot(gap.value, place, "o", color=colour)
        axes.axvline(0, color=INK, linewidth=0.8)
        axes.set(title=title, xlabel=f"Test MSLE less that of {other}", ylim=(len(models) - 0.5, -0.5))
        axes.set_yticks(range(len(models)), models)
        figures = [f"{gap.value:+z.3f}  ({gap.low:+z.3f} to {gap.high:+z.3f})" for gap in gaps]
        axes.secondary_yaxis("right").set_ticks(range(len(models)), figures)

    return picture(draw, caption, _height(models))


def predicted_against_actual(standings: Standings) -> Picture:
    models, actual = standings.ranking, standings.actual
    shown = np.random.default_rng(0).permutation(len(actual))[:_MOST_POINTS]
    down = math.ceil(len(models) / _PANELS_ACROSS)

    def draw(figure: Figure) -> None:
        top = 1.05 * max(1, actual.max(), *(trials[0].predicted.max() for trials in standings.trials.values()))
        for number, model in enumerate(models, 1):
            axes = figure.add_subplot(down, _PANELS_ACROSS, number, xlim=(-top / 30, top), ylim=(-top / 30, top))
            predicted = standings.trials[model][0].predicted
            opacity = min(0.7, 6 / math.sqrt(len(shown)))
            axes.scatter(actual[shown], predicted[shown], 7, alpha=opacity, linewidths=0, rasterized=True)
            axes.axline((0, 0), slope=1, color=INK, linewidth=0.7)
            axes.set_title(fill(model, 20), fontsize=8.5)
            axes.locator_params(nbins=5, integer=True)
        figure.supxlabel(f"Actual {standings.shards.protocol.target}", fontsize=9)
        figure.supylabel("Predicted", fontsize=9)

    sample = f", of which {len(shown):,} are drawn" if len(shown) < len(actual) else ""
    caption = f"Predicted against actual growth for the test cascades{sample}, at each model's first seed."
    return picture(draw, caption, 2.05 * down + 0.3)


def error_by_size(standings: Standings) -> Picture:
    models, observed = standings.ranking, standings.observed
    lows = np.unique(np.quantile(observed, np.arange(_SIZE_GROUPS) / _SIZE_GROUPS, method="lower"))
    groups = [(low <= observed) & (observed < high) for low, high in pairwise([*lows, math.inf])]
    errors = np.array([[standings.errors(model)[:, group].mean() for group in groups] for model in models])

    def label(sizes: Array) -> str:
        span = "–".join(f"{size:,}" for size in sorted({sizes.min(), sizes.max()}))
        return f"{span}\n(n = {len(sizes):,})"

    def draw(figure: Figure) -> None:
        axes, lowest = figure.subplots(), errors.min(0)
        excess = np.minimum((errors - lowest) / np.maximum(lowest, 1e-9), 0.5)
        axes.pcolormesh(excess, cmap="Oranges", vmin=0, vmax=0.9, edgecolors="white")
        for (row, column), error in np.ndenumerate(errors):
            weight = "bold" if error == lowest[column] else "normal"
            axes.text(column + 0.5, row + 0.5, f"{error:.3f}", ha="center", va="center", weight=weight)
        axes.set(title="Error by observed size", xlabel="Events observed in the window", ylim=(len(models), 0))
        axes.set_xticks(np.arange(len(groups)) + 0.5, [label(observed[group]) for group in groups])
        axes.set_yticks(np.arange(len(models)) + 0.5, models)

    caption = "Test MSLE by observed size. The darker a cell, the further above its column's lowest, up to half again."
    return picture(draw, caption, _height(models) + 0.2)


def training_time(standings: Standings) -> Picture:
    models = standings.trained

    def draw(figure: Figure) -> None:
        axes, seconds = figure.subplots(), [standings.seconds(model) for model in models]
        bars = axes.barh(models, [each.mean for each in seconds], 0.6)
        axes.bar_label(bars, [f"{each:,.1f}" for each in seconds], padding=4)
        axes.set(title="Training time", xlabel="Seconds", ylim=(len(models) - 0.5, -0.5), xmargin=0.12)

    caption = "Seconds to train one seed, from reading the shards to stopping early: mean and standard deviation."
    return picture(draw, caption, _height(models))


def _height(rows: Sequence[str]) -> float:
    return 0.9 + 0.25 * len(rows)
