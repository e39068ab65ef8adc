"""The comparison's tables, for the page, the terminal, `results.csv` and LaTeX."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from cassubts.model.compare.standings import Spread, Standings, Trial
from cassubts.model.evaluate.metrics import SCORES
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

    def scores(trial: Trial) -> list[float | None]:
        if trial.error:
            return [None] * (len(SCORES) + 3)
        metrics = trial.metrics
        test = [metrics["test"][name] for name in SCORES]
        return [*test, metrics["val"]["msle"], metrics["seconds"], metrics["facts"].get("capped", 0)]

    schema = {"shards": str, "model": str, "seed": int, **dict.fromkeys([*SCORES, "val_msle", "seconds"], float)}
    rows = [[each.shards, each.model, each.seed, *scores(each), each.run, each.error] for each in trials]
    return pl.DataFrame(rows, {**schema, "capped": int, "run": str, "error": str}, orient="row")


def overview(every: Sequence[Standings], models: Sequence[str]) -> Grid:
    """Return test MSLE, with a column for each shard folder."""
    rows = [[Cell(model), *(_msle(standings, model) for standings in every)] for model in models]
    caption = f"Test MSLE: mean and standard deviation over seeds. {_MARKS}"
    return Grid(["Model", *(standings.name for standings in every)], rows, caption)


def scores(standings: Standings) -> Grid:
    """Return every test score on one shard folder, the best model first."""
    rows = [
        [Cell(model), _msle(standings, model), *(_cell(standings.score(model, name)) for name in list(SCORES)[1:])]
        for model in standings.ranking
    ]
    caption = (
        f"Test scores on {standings.name}: mean and standard deviation over seeds. {_MARKS} "
        "MAPE is a fraction, and leaves out zero growth."
    )
    return Grid(["Model", *SCORES.values()], rows, caption)


def _cell(score: Spread | None) -> Cell:
    return Cell("–" if score is None else f"{score:z.3f}")


def _msle(standings: Standings, model: str) -> Cell:
    if model not in standings.trials:
        return Cell("failed")
    mark = f"{LEVEL_MARK} " if model in standings.level_with_best else ""
    return Cell(f"{mark}{standings.score(model, 'msle'):.3f}", strong=model == standings.ranking[0])


def latex(grids: Iterable[Grid]) -> str:
    """Every string is text: none is read as a command."""
    return "\n\n".join([r"% Needs \usepackage{booktabs}.", *map(_latex_table, grids)]) + "\n"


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
