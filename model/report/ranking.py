"""The page of a forecast job: the cascades that are expected to end largest, each with its curve so far."""

from base64 import b64encode
from collections.abc import Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from cassubts.model.report.page import Block, Card, Note, Section, render
from cassubts.model.run import LEVEL, Run
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.task.durations import DAY, HOUR, Clock, format_duration, format_moment

_WIDTH, _HEIGHT, _POINTS = 160, 64, 50


def page(run: Run, top: pl.DataFrame, times: Sequence[Array], live: int, moment: int, warnings: Sequence[str]) -> str:
    """`top` is the start of a forecast of `live` cascades as of `moment`, and `times` has the ages of their events."""
    protocol, now = run.protocol, datetime.now(ZoneInfo(run.protocol.timezone))
    data = f"Data until {format_moment(moment, protocol.clock, protocol.timezone)}"
    if protocol.clock == "seconds":
        data += f", which was {roughly(now.timestamp() - moment)} old"
    key = (
        f"The first {len(top)} of {live:,} open cascades, by expected total at {protocol.duration(protocol.horizon)}. "
        f"A curve is solid so far and dashed ahead{f', and its bar is the {LEVEL:.0%} range' * ('low' in top)}."
    )
    cards = [
        _card(row, ages, protocol.horizon, protocol.clock) for row, ages in zip(top.to_dicts(), times, strict=True)
    ]
    blocks: list[Block] = [*map(Note, warnings), key if cards else "No cascade is open.", *cards]
    return render(
        "Live forecast",
        f"{data} when this page was written, at {now:%F %R}. Run {run.id}.",
        [Section("Largest first", blocks)],
    )


def roughly(ticks: float, clock: Clock = "seconds") -> str:
    """Return a duration for people, such as 40 min."""
    if clock != "seconds":
        return format_duration(int(ticks), clock)
    units = (DAY, "days"), (HOUR, "h"), (60, "min")
    size, unit = next((each for each in units if ticks >= 3 * each[0]), (1, "s"))
    return f"{max(ticks, 0) // size:,.0f} {unit}"


def _card(row: dict[str, Any], times: Array, horizon: int, clock: Clock) -> Card:
    ends = [row["observed"] + row.get(name, row["predicted"]) for name in ("low", "predicted", "high")]
    figures = {"Age": roughly(row["age"], clock), "So far": f"{row['observed']:,}", "Expected": f"{ends[1]:,.0f}"}
    if "low" in row:
        figures["Range"] = f"{ends[0]:,.0f} to {ends[2]:,.0f}"
    for name in [name for name in row if name.startswith("over_")]:
        size = int(name.removeprefix("over_"))
        figures[f"Over {size:,}"] = "passed" if row["observed"] > size else f"{row[name]:.0%}"
    title = f"{row['title']} ({row['cascade_id']})" if row.get("title") else row["cascade_id"]
    remarks = "; ".join(filter(None, (row.get("why"), row["note"])))
    return Card(title, _curve(times, row["age"], horizon, ends), figures, remarks)


def _curve(times: Array, age: int, horizon: int, ends: Sequence[float]) -> str:
    """Return a small picture, as an address. It is plain SVG, since matplotlib would take longer than the forecast."""
    ages = np.linspace(0, age, _POINTS)
    xs = 3 + (_WIDTH - 8) * np.append(ages, horizon) / horizon
    *ys, low, total, high = (
        _HEIGHT - 3 - (_HEIGHT - 6) * np.append(np.searchsorted(times, ages), ends) / max(ends[2], 1)
    )
    so_far = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=False))
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" fill="none" stroke="#0072b2">'
        f'<path d="M3 {_HEIGHT - 3}H{xs[-1]}" stroke="#dde2e8"/>'
        f'<path d="M{xs[-1]} {low:.1f}V{high:.1f}" stroke-width="6" opacity="0.3"/>'
        f'<path d="M{xs[-2]:.1f} {ys[-1]:.1f}L{xs[-1]} {total:.1f}" stroke-dasharray="3 3"/>'
        f'<polyline points="{so_far}" stroke-width="2" stroke-linejoin="round"/>'
        f'<circle cx="{xs[-1]}" cy="{total:.1f}" r="2" fill="#0072b2"/></svg>'
    )
    return f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
