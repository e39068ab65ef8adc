"""The comparison's tables, for the page, the terminal, `results.csv` and LaTeX."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from cassubts.model.compare.standings import Spread, Standings
from cassubts.model.compare.trials import Trial
from cassubts.model.evaluate.metrics import PUBLISHED_SCORES, SCORES
from cassubts.model.registry import TITLES
from cassubts.model.report.page import Cell, Grid

LEVEL_MARK = "†"
_MARKS = f"The lowest MSLE is bold, and {LEVEL_MARK} marks those within noise of it."
_SPECIAL = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "²": "$^2$", "†": r"$\dagger$", "–": "--"}
)


def results(trials: Sequence[Trial]) -> pl.DataFrame:
    """Return a row for each shard folder, model and seed. The scores are on `test`, but for `val_msle`."""
    scores = dict.fromkeys([*SCORES, "val_msle", "seconds"], float)
    schema = {"shards": str, "model": str, "seed": int, **scores, "capped": int, "run": str, "error": str}
    return pl.DataFrame([*map(_row, trials)], {**schema, **dict.fromkeys(PUBLISHED_SCORES, float), "settings": str})


def search(trials: Sequence[Trial]) -> pl.DataFrame:
    """Return a row for each setting that was tried. It has no test scores, so that none can sway a choice."""
    schema = {"shards": str, "model": str, "tried": str, "val_msle": float, "seconds": float, "run": str, "error": str}
    return pl.DataFrame([_row(trial) | {"tried": json.dumps(trial.tried, default=str)} for trial in trials], schema)


def _row(trial: Trial) -> dict[str, object]:
    row = {name: getattr(trial, name) for name in ("shards", "model", "seed", "run", "error")}
    if metrics := trial.metrics:
        row |= metrics["test"] | {"val_msle": trial.val_msle, "seconds": metrics["seconds"]}
        row |= {"capped": metrics["facts"].get("capped", 0), "settings": json.dumps(trial.settings)}
    return row


def data_sets(every: Sequence[Standings]) -> Grid:
    """Return the statistics of each shard folder, as in Table 1 of the CasSubTS paper."""

    def statistics(cascades: pl.DataFrame) -> dict[str, str]:
        names = {"Nodes": "nodes", "Edges": "edges", "Observed events": "observed", "Growth": "growth"}
        counts = {heading: cascades[name].to_numpy() for heading, name in names.items()}
        return {
            "Cascades": f"{len(cascades):,}",
            **{f"in {name}": f"{len(cascades.filter(split=name)):,}" for name in ("train", "val", "test")},
            **{f"{heading} in all": f"{counts[heading].sum():,}" for heading in ("Nodes", "Edges")},
            **{f"{heading}, mean": f"{each.mean():,.1f}" for heading, each in counts.items()},
            "Growth, median": f"{np.median(counts['Growth']):,.0f}",
            "No growth": f"{np.mean(counts['Growth'] == 0):.1%}",
        }

    columns = [statistics(standings.shards.cascades) for standings in every]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return Grid(
        ["", *(each.name for each in every)], rows, "The data sets. Nodes and edges are those inside the window."
    )


def overview(every: Sequence[Standings], models: Sequence[str]) -> Grid:
    """Return test MSLE, with a column for each shard folder."""
    rows = [[Cell(model), *(_msle(standings, model) for standings in every)] for model in models]
    caption = f"Test MSLE: mean and standard deviation over seeds. {_MARKS}"
    return Grid(["Model", *(standings.name for standings in every)], rows, caption)


def scores(standings: Standings) -> list[Grid]:
    """Return every test score on one shard folder, the best model first: the CasSubTS paper's, and then its rivals'."""

    def grid(headings: dict[str, str], note: str) -> Grid:
        rows = [
            [
                Cell(model),
                *(
                    _msle(standings, model) if name == "msle" else _cell(standings.score(model, name))
                    for name in headings
                ),
            ]
            for model in standings.ranking
        ]
        caption = f"Test scores on {standings.name}: mean and standard deviation over seeds. {note}"
        return Grid(["Model", *headings.values()], rows, caption)

    return [
        grid(SCORES, f"{_MARKS} MAPE is a fraction, and leaves out zero growth."),
        grid(PUBLISHED_SCORES, "These are the scores of the papers on CasFlow and CTCP, all on the log scale."),
    ]


def _cell(score: Spread | None) -> Cell:
    return Cell("–" if score is None else f"{score:z.3f}")


def _msle(standings: Standings, model: str) -> Cell:
    if model not in standings.trials:
        return Cell("failed")
    mark = f"{LEVEL_MARK} " if model in standings.level_with_best else ""
    return Cell(f"{mark}{standings.score(model, 'msle'):.3f}", strong=model == standings.ranking[0])


def latex(every: Sequence[Standings], models: Sequence[str]) -> str:
    """Return every table, with the models' proper names. Every string is text: none is read as a command."""
    grids = [overview(every, models), *(grid for each in every if each.trials for grid in scores(each))]
    titled: dict[str | Cell, Cell] = {Cell(model): Cell(title) for model, title in TITLES.items()}
    grids = [replace(grid, rows=[[titled.get(model, model), *rest] for model, *rest in grid.rows]) for grid in grids]
    return "\n\n".join([r"% Needs \usepackage{booktabs}.", *map(_latex_table, [data_sets(every), *grids])]) + "\n"


def _latex_table(grid: Grid) -> str:
    columns = "l" * grid.labels + "r" * (len(grid.header) - grid.labels)
    lines = [
        r"\begin{table*}",
        r"\centering\footnotesize",
        rf"\caption{{{_escaped(grid.caption)}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        _latex_row(grid.header),
        r"\midrule",
        *map(_latex_row, grid.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines)


def _latex_row(cells: Sequence[str | Cell]) -> str:
    return " & ".join(_latex_cell(Cell(cell) if isinstance(cell, str) else cell) for cell in cells) + r" \\"


def _latex_cell(cell: Cell) -> str:
    text = re.sub(r"^-(?=\d)", "$-$", _escaped(cell.text))
    return rf"\textbf{{{text}}}" if cell.strong else text


def _escaped(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", " ", text).translate(_SPECIAL)
