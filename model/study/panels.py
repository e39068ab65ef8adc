"""The panels that the five figures are made of. Each draws on the axes that it is given last."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cassubts.model.report.figures import COLOURS, GREY, INK, log_scale
from cassubts.model.report.intervals import estimate
from cassubts.model.study.examples import Example, Tree
from cassubts.model.study.experiments import AVERAGE, HOURS
from cassubts.model.study.trial import Lab, Trial
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.task.durations import DAY, HOUR, YEAR

HARD, EASY = COLOURS[1], COLOURS[0]
_BURST_COLOURS = np.array([*COLOURS[1:4], COLOURS[0], *COLOURS[4:]])


def by_horizon(lab: Lab, lines: list[tuple[str, Trial, str]], score: str, legend: bool, axes: Axes) -> None:
    """Draw one score, with its intervals, for each name, trial and colour."""
    rungs = np.arange(len(lab.horizons))
    for place, (name, trial, colour) in enumerate(lines):
        value, low, high = np.array([estimate(draws) for draws in getattr(trial, score)]).T
        style: dict[str, Any] = {"color": colour, "label": name, "linestyle": "--" if name == AVERAGE else "-"}
        if len(rungs) == 1:
            beside = rungs + (place - (len(lines) - 1) / 2) / 10
            axes.vlines(beside, low, high, color=colour)
            axes.plot(beside, value, marker="o", **style)
            axes.set_xlim(-0.6, 0.6)
        else:
            axes.fill_between(rungs, low, high, color=colour, alpha=0.11, linewidth=0)
            axes.plot(rungs, value, marker="o", markersize=3, **style)
    labelled = rungs[::-1][:: -(-len(rungs) // 8)]
    labels = [lab.horizon(rung) for rung in labelled.tolist()]
    axes.set_xticks(labelled, labels, fontsize=8, rotation=45 * (len("".join(labels)) > 30))
    axes.set_xlabel("horizon, from the post")
    if legend:
        axes.legend()
    lowest, highest = axes.dataLim.intervaly
    if score == "power":
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    elif score == "rmse" and 0 < 20 * lowest < highest:
        log_scale(axes, "y")
    else:
        axes.set_ylim(bottom=0)


def curves(lab: Lab, examples: dict[str, Example], axes: Axes) -> None:
    """Draw how each cascade grew, and its forecast if it has one."""
    protocol, unit = lab.shards.protocol, _time_axis(lab, axes)
    moments = np.unique(np.linspace(0, protocol.horizon, 600).astype(np.int64))
    for (label, example), colour in zip(examples.items(), (HARD, EASY), strict=False):
        axes.plot(moments / unit, np.searchsorted(example.times, moments), color=colour, label=label)
        if example.forecast is not None:
            at = np.array([protocol.window, *lab.horizons]) / unit
            axes.plot(at, example.forecast, "o--", color=INK, markersize=3, linewidth=1.2, label="forecast")
    axes.set(ylabel="total size", ylim=(0, None))
    axes.legend()


def net_growth(lab: Lab, example: Example, axes: Axes) -> None:
    """Draw the counts by interval in which the detector looks, up to well past the last peak, and the peaks."""
    unit, rule = _time_axis(lab, axes), lab.rule
    counts = np.bincount(example.times // rule.interval, minlength=rule.intervals)
    edges = np.arange(rule.intervals + 1) * rule.interval / unit
    axes.stairs(counts, edges, fill=True, color=GREY)
    axes.axhline(rule.k * counts.mean(), color=INK, linewidth=0.8, linestyle=":", label=f"{rule.k:g} × mean")
    middles = (edges[example.peaks] + edges[example.peaks + 1]) / 2
    axes.scatter(middles, counts[example.peaks], color=_burst_colour(np.arange(len(middles))), zorder=3)
    if len(middles):
        axes.set_xlim(0, edges[min(max(2 * example.peaks[-1], 24), rule.intervals)])
    axes.set_ylabel(f"events per {lab.shards.protocol.duration(rule.interval)}")
    axes.legend()


def burst_tree(lab: Lab, example: Example, tree: Tree, axes: Axes) -> None:
    """Colour each user as the peak that their repost lies within `w` intervals of."""
    colours = np.full(len(tree.time), "#b8c0c9")
    if len(example.peaks):
        distance = np.abs(tree.time[:, None] // lab.rule.interval - example.peaks)
        colours = np.where(distance.min(axis=1) <= lab.rule.w, _burst_colour(distance.argmin(axis=1)), colours)
    colours[0] = INK
    lines = np.stack([tree.place, tree.place[tree.parent]], axis=1)
    axes.add_collection(LineCollection(list(lines), colors=colours, linewidths=0.35, alpha=0.45, rasterized=True))
    sizes = 6 + 7 * np.sqrt(np.bincount(tree.parent, minlength=len(colours)))
    x, y = tree.place.T
    axes.scatter(x, y, s=sizes, c=colours, linewidths=0.3, edgecolors="white", zorder=3, rasterized=True)
    axes.set(aspect="equal", adjustable="datalim")
    axes.margins(0.02)
    axes.set_axis_off()


def hours_of_day(lab: Lab, axes: Axes) -> None:
    share, hours = lab.hindsight.reposts_by_hour / max(lab.hindsight.reposts_by_hour.sum(), 1), np.arange(24)
    within = [(start <= hours) & (hours < stop) for start, stop in HOURS.values()]
    axes.bar(hours + 0.5, share, 0.85, color=np.select(within, [HARD, EASY], GREY))
    axes.set(xlabel=f"hour, {lab.shards.protocol.timezone}", xlim=(0, 24), xticks=range(0, 25, 4))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5]))


def _burst_colour(peak: Array) -> Array:
    return _BURST_COLOURS[peak % len(_BURST_COLOURS)]


def _time_axis(lab: Lab, axes: Axes) -> int:
    """Label time from the post, shade the window, and return the ticks in the axis' unit."""
    protocol = lab.shards.protocol
    units = {"years": YEAR, "days": DAY, "hours": HOUR, "minutes": 60} if protocol.clock == "seconds" else {}
    name, unit = next(
        ((name, unit) for name, unit in units.items() if protocol.horizon > 4 * unit), (protocol.clock, 1)
    )
    axes.axvspan(0, protocol.window / unit, color=GREY, alpha=0.2, linewidth=0)
    axes.set(xlabel=f"{name} from the post", xlim=(0, protocol.horizon / unit))
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    return unit
