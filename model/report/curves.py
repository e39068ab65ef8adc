"""The picture of a forecast: each cascade's observed curve, and then its forecast with the range."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from cassubts.model.forecast_table import mean_and_range
from cassubts.model.report.figures import COLOURS, GREY, INK, render
from cassubts.model.run import Run
from cassubts.pipeline.ragged import Ragged
from cassubts.pipeline.shards.view import View
from cassubts.pipeline.task.durations import UNITS

MOST_PANELS = 12
_MOMENTS = 40


def plot_curves(run: Run, view: View, level: float, at: Sequence[int], ending: str, creator: str) -> bytes:
    """Return a file with a panel for each of the first queries, and a dot at each moment of `at`."""
    protocol, shown = run.protocol, view.take(np.arange(min(len(view), MOST_PANELS)))
    ages, observed = (shown.queries[name].to_numpy() for name in ("age", "observed"))
    grid = np.geomspace(ages, protocol.horizon, _MOMENTS).round().astype(int)
    moments = np.unique(np.r_[grid.ravel(), list(at), protocol.horizon].astype(int))
    growth = mean_and_range(run.model.predict(shown, moments.tolist()), level, protocol.target)
    events, units = _events(shown), UNITS[protocol.clock]
    unit = next((name for name, size in units.items() if protocol.horizon >= 3 * size), list(units)[-1])
    across = min(len(shown), 3 if len(shown) != 4 else 2)
    down = math.ceil(len(shown) / across)

    def draw(figure: Figure) -> None:
        for panel, cascade_id in enumerate(shown.queries["cascade_id"]):
            axes = figure.add_subplot(down, across, panel + 1)
            age, ahead = ages[panel], moments >= ages[panel]
            seen = events["time"][(events.owner == panel) & (events["time"] < age)]
            steps, times = np.unique(np.append(seen, age)), moments[ahead] / units[unit]
            counts = np.searchsorted(seen, steps, "right")
            axes.step(steps / units[unit], counts, where="post", color=INK, label="observed")
            predicted, low, high = observed[panel] + growth[panel, ahead].T
            dots = np.isin(moments[ahead], [*at, protocol.horizon]).tolist()
            axes.plot(times, predicted, "-o", markevery=dots, markersize=4, color=COLOURS[0], label="forecast")
            axes.fill_between(times, low, high, color=COLOURS[0], alpha=0.18, lw=0, label=f"{100 * level:g}% range")
            axes.axvline(times[0], color=GREY, linestyle=":", linewidth=1)
            axes.set_title(f"cascade {cascade_id:.28}")
            axes.set(xlim=(0, None), ylim=(0, None))
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
        more = f"  ·  the first {len(shown)} of {len(view):,} cascades" if len(view) > len(shown) else ""
        figure.supxlabel(f"time since the post ({unit}){more}", fontsize="medium")
        figure.supylabel("events so far", fontsize="medium")

    return render(draw, ending, 0.8 + 2.4 * down, max(3.4 * across, 5.0), {"Creator": creator})


def _events(view: View) -> Ragged:
    if view.cascades:
        return view.cascades.events(view.rows)
    events = view.graphs().events
    return events.where(events["counted"])
