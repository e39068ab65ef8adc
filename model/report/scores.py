"""What `cascade-score` found, as lines for a terminal and as a page."""

from functools import partial

import polars as pl
from matplotlib.figure import Figure

from cassubts.model.evaluate.outcomes import FEWEST, Scores
from cassubts.model.report.figures import GREY, picture
from cassubts.model.report.page import Block, Cell, Facts, Finding, Grid, Section, render
from cassubts.pipeline.task.durations import format_moment

_FATES = {
    "scored": "scored",
    "open": "still open",
    "cut_short": "not followed to the horizon by the data",
    "missing": "of posts that the data lacks",
}
_MEASURES = {"msle": "MSLE", "bias": "Bias", "coverage": "In range", "below": "Below", "above": "Above"}
_TITLES = {"age": "By age", "day": "By day"}
_CALIBRATED = "The last two columns should agree. Forecasts of cascades that had already passed are left out."


def counted(scores: Scores) -> str:
    fates = ", ".join(f"{count:,} {_FATES[fate]}" for fate, count in scores.counts.items())
    caveat = f" {scores.hindsight:,} are hindsight: the run was fitted on what came after them."
    return f"Forecasts: {fates}.{caveat * bool(scores.hindsight)}"


def verdict(scores: Scores) -> Finding:
    if scores.warnings:
        return Finding("Stale", "bad", "The forecasts fall short of the promise.", " ".join(scores.warnings))
    if scores.judged:
        evidence = f"Nothing on the latest {scores.judged:,} cascades is beyond what chance explains."
        return Finding("As promised", "good", "The forecasts are as good as the run promised.", evidence)
    evidence = f"That takes {FEWEST} scored cascades, and a run that was tested when it was trained."
    return Finding("Too early", "neutral", "Whether the run is stale cannot be told yet.", evidence)


def grid(results: pl.DataFrame, label: str = "") -> Grid:
    """Return rows of the results, with what was promised beside each score."""

    def shown(name: str, value: float | None) -> str:
        return "-" if value is None else f"{value:z.2f}" if name in ("msle", "bias") else f"{value:.1%}"

    def cell(row: dict[str, float | None], name: str) -> Cell:
        promised = row.get(f"promised_{name}")
        return Cell(shown(name, row[name]), "" if promised is None else f"({shown(name, promised)})")

    names = [name for name in _MEASURES if name in results.columns]
    rows = [
        [row["group"].replace(" to ", "–"), f"{row['forecasts']:,}", *(cell(row, name) for name in names)]
        for row in results.to_dicts()
    ]
    return Grid([label, "Forecasts", *(_MEASURES[name] for name in names)], rows)


def key(results: pl.DataFrame) -> str:
    split = "\nInside and outside mean the training cohort, and the further rows are of those inside."
    return (
        "In brackets: what the run promised at those ages. Bias is in log2, and positive if forecasts were too high."
        + split * ("inside" in results["group"])
    )


def page(scores: Scores) -> str:
    run, results = scores.run, scores.results
    facts = {
        "Run": f"{run.id}, {run.name} in {run.path}",
        "Data until": format_moment(scores.cascades.moment, run.protocol.clock, run.protocol.timezone),
        **({"Ranges": f"meant to hold {scores.level:.0%}"} if "coverage" in results.columns else {}),
    }
    overall = pl.col("by").is_in(["all", "cohort"])
    summary: list[Block] = [verdict(scores), counted(scores), grid(results.filter(overall)), key(results), Facts(facts)]
    sections = [Section("Summary", summary)]
    for (by,), rows in results.filter(~overall).group_by("by", maintain_order=True):
        if by in _TITLES:
            trend = [_trend(rows, name) for name in ("msle", "coverage") if name in rows.columns and len(rows) > 2]
            sections.append(Section(_TITLES[by], [*trend * (by == "day"), grid(rows, by.title())]))
        else:
            blocks: list[Block] = [_calibration(rows, by), _CALIBRATED]
            sections.append(Section(f"Chance of passing {int(by.removeprefix('over_')):,}", blocks))
    return render("Forecasts against what happened", str(run.protocol), sections)


def _calibration(rows: pl.DataFrame, name: str) -> Grid:
    bands = rows.select("group", "forecasts", "cascades", f"{name}_chance", f"{name}_happened").iter_rows()
    cells = [
        [band, f"{count:,}", f"{of:,}", f"{chance:.1%}", f"{share:.1%}"] for band, count, of, chance, share in bands
    ]
    return Grid(["Chance given", "Forecasts", "Cascades", "Mean chance", "Happened"], cells)


def _trend(days: pl.DataFrame, name: str) -> Block:
    return picture(partial(_draw_trend, days, name), f"{_MEASURES[name]}, by the day of the forecast.", 2.2, 6.5)


def _draw_trend(days: pl.DataFrame, name: str, figure: Figure) -> None:
    axes = figure.subplots()
    axes.plot(days["group"], days[name], marker=".", label="scored")
    if f"promised_{name}" in days.columns:
        axes.plot(days["group"], days[f"promised_{name}"], color=GREY, linestyle="--", label="promised")
    axes.set(ylabel=_MEASURES[name], xticks=range(0, len(days), -(-len(days) // 5)))
    axes.legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
