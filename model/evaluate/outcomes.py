"""Past forecasts against what happened, beside what their run promised, and whether that run has gone stale."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from cassubts.model.evaluate.scoring import errors
from cassubts.model.run import LEVEL, Run
from cassubts.pipeline.ragged import Array
from cassubts.pipeline.shards.cascades import Cascades
from cassubts.pipeline.task.durations import DAY, HOUR, ticks_of
from cassubts.pipeline.task.protocol import Protocol

RECENT, USUAL, FEWEST = 7 * DAY, 200, 30
"""Staleness is judged on the latest week of cascades, or on the latest 200 if that is more, and never on under 30."""
STANDARD_ERRORS = 3
MARGINS = {"msle": 0.25, "bias": 0.3, "coverage": 0.05}
"""How far a score may stray from the promise, however sure that is: a share of MSLE, in log2, and a share of rows."""

_AGES = 60, 600, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 4 * DAY, 7 * DAY, 30 * DAY, 365 * DAY
_CHANCES = 0.0, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95


@dataclass(frozen=True)
class Scores:
    """`scored` has the forecasts whose horizon has passed, with their `growth`, and `counts` the fates of all."""

    run: Run
    cascades: Cascades
    scored: pl.DataFrame
    counts: dict[str, int]
    level: float = LEVEL

    @cached_property
    def results(self) -> pl.DataFrame:
        """A row for all forecasts, and for those of the training cohort at each age, day and band of chance."""
        rows, protocol = self._rows, self.run.protocol
        chances = [name for name in self.scored.columns if name.startswith("over_")]
        summary = [
            pl.len().alias("forecasts"),
            pl.col("cascade_id").n_unique().alias("cascades"),
            pl.col("^(msle|bias|coverage|below|above)$").mean(),
            pl.when(pl.col("cohort").all()).then(pl.col("^promised_.*$").mean()),
            *(each for name in chances for each in _calibration(name)),
        ]
        groups = {"all": (pl.lit(0), pl.lit("all"))}
        if not rows["cohort"].all():
            groups["cohort"] = ~pl.col("cohort"), pl.when("cohort").then(pl.lit("inside")).otherwise(pl.lit("outside"))
        groups |= {"age": _age_groups(protocol), "day": (_day(protocol),) * 2}
        for name in chances:
            groups[name] = _bands(_undecided(name), _CHANCES, [f"from {chance:.0%}" for chance in _CHANCES])
        inside = rows.filter("cohort") if rows["cohort"].any() else rows
        return pl.concat(
            (rows if by in ("all", "cohort") else inside)
            .with_columns(order=order, group=label)
            .drop_nulls("order")
            .group_by("order", "group")
            .agg(summary)
            .sort("order")
            .select(pl.lit(by).alias("by"), pl.exclude("order"))
            for by, (order, label) in groups.items()
        )

    @cached_property
    def warnings(self) -> list[str]:
        """Each way in which the latest forecasts fall short of the promise, by more than chance explains."""
        means, found = self._latest, list[str]()
        if len(means) < FEWEST:
            return found
        chance = STANDARD_ERRORS * np.sqrt(1 / len(means) + 1 / max(self._promise["cascade_id"].n_unique(), 1))
        for name, margin in MARGINS.items():
            if f"promised_{name}" not in means.columns:
                continue
            got, promised = means[name].to_numpy(), means[f"promised_{name}"].to_numpy()
            gap = (got - promised).mean()
            shortfall = {"msle": gap, "bias": abs(got.mean()) - abs(promised.mean()), "coverage": -gap}[name]
            if shortfall > max(chance * (got - promised).std(), margin * (promised.mean() if name == "msle" else 1)):
                found.append(
                    f"{name.upper() if name == 'msle' else name.title()} is {got.mean():.2f} on the latest "
                    f"{len(means):,} cascades, where the run promised {promised.mean():.2f}."
                )
        return found

    @property
    def judged(self) -> int:
        """The number of cascades behind `warnings`: none if they, or those behind the promise, are too few."""
        return len(self._latest) if len(self._latest) >= FEWEST and len(self._promise) else 0

    @property
    def hindsight(self) -> int:
        """The number of scored forecasts that the run made after it had been fitted on what came later."""
        if self.run.protocol.any_age:
            seen = pl.col("posted") + pl.col("age") < self.run.record["moment"]
        else:
            fitted = self.run.predictions.filter(pl.col("split") != "test")
            seen = pl.col("cascade_id").is_in(fitted["cascade_id"].implode())
        return len(self._rows.filter(seen, pl.col("run").is_in([self.run.id, ""])))

    @cached_property
    def judges_this_run(self) -> bool:
        """Whether the run has enough scored forecasts of its own. Until then, those of earlier runs stand in."""
        own = self._rows.filter("cohort", run=self.run.id)
        return own["cascade_id"].n_unique() >= FEWEST

    @cached_property
    def _latest(self) -> pl.DataFrame:
        """A row a cascade, since the forecasts of one cascade err together."""
        rows = self._rows.filter("cohort", (pl.col("run") == self.run.id) | (not self.judges_this_run))
        means = rows.group_by("cascade_id").agg(pl.col("^(promised_)?(msle|bias|coverage)$").mean(), pl.first("posted"))
        posted, recent = pl.col("posted"), RECENT if self.run.protocol.clock == "seconds" else 1
        return means.filter((posted > posted.max() - recent) | (posted.rank("min", descending=True) <= USUAL))

    @cached_property
    def _promise(self) -> pl.DataFrame:
        """The measures of the forecasts that training made for cascades which it was not fitted on."""
        protocol, tried = self.run.protocol, self.run.predictions
        tried = tried if protocol.any_age else tried.filter(split="test").with_columns(age=protocol.window)
        tried = tried.drop("quantiles", *["low", "high"] * (self.level != LEVEL), strict=False)
        return tried.hstack(errors(tried, protocol.target))

    @cached_property
    def _rows(self) -> pl.DataFrame:
        """Each scored forecast with its measures, and with those that were promised at its age."""
        protocol = self.run.protocol
        rows = self.scored.hstack(errors(self.scored, protocol.target))
        rows = rows.join(self.cascades.table.select("cascade_id", "posted"), "cascade_id")
        cohort = pl.col("observed").is_between(protocol.min_observed, protocol.max_observed or 2**62)
        if "note" in rows.columns:
            cohort &= ~pl.col("note").cast(pl.String).str.contains("outside the training cohort").fill_null(False)
        by_age = self._promise.group_by("age").agg(pl.col("^(msle|bias|coverage)$").mean()).sort("age")
        if len(by_age):  # at the horizon nothing is left to forecast
            last = by_age.tail(1).with_columns(age=protocol.horizon, msle=0.0)
            by_age = pl.concat([by_age, last], how="vertical_relaxed")
        promised = {
            f"promised_{name}": np.interp(_log(rows), _log(by_age), by_age[name])
            for name in by_age.columns[1:]
            if name in rows.columns and len(by_age)
        }
        return rows.with_columns(cohort=cohort, **promised)


def join_outcomes(run: Run, forecasts: pl.DataFrame, cascades: Cascades, level: float = LEVEL) -> Scores:
    """Join forecasts with later data. A forecast that is there twice counts once."""
    horizon, made = run.protocol.horizon, forecasts.drop_nulls("predicted")
    made = made.unique(["cascade_id", "age", "run"], keep="first", maintain_order=True)
    known = cascades.table.select("cascade_id", "posted", "followed").with_row_index("row")
    found = made.select("cascade_id", then=posted_of(made, run.protocol))
    found = found.join(known, "cascade_id", "left", maintain_order="left")
    other_post = (pl.col("posted") - pl.col("then")).abs() >= (60 if run.protocol.clock == "seconds" else 1)
    fate = (
        pl.when(pl.col("row").is_null() | other_post)
        .then(pl.lit("missing"))
        .when(pl.col("followed") >= horizon)
        .then(pl.lit("scored"))
        .when(pl.col("posted") + horizon > cascades.moment)
        .then(pl.lit("open"))
        .otherwise(pl.lit("cut_short"))
    )
    fates = found.select(fate).to_series()
    scored, rows = made.filter(fates == "scored"), found["row"].cast(pl.Int64).filter(fates == "scored").to_numpy()
    growth = cascades.labels(rows, scored["age"].to_numpy()).growth
    counts = {"scored": 0, "open": 0, **dict(fates.value_counts().sort(fates.name).iter_rows())}
    return Scores(run, cascades, scored.with_columns(growth=growth), counts, level)


def posted_of(forecasts: pl.DataFrame, protocol: Protocol) -> pl.Expr:
    """The tick of each forecast's post, which a file of release 0.1.0 does not say."""
    return ticks_of(pl.col("as_of"), protocol.clock) - pl.col("age") if "as_of" in forecasts else pl.lit(None, pl.Int64)


def _log(table: pl.DataFrame) -> Array:
    return np.log1p(table["age"].to_numpy())


def _undecided(name: str) -> pl.Expr:
    """The chance `over_N`, unless the cascade had passed N already."""
    return pl.when(pl.col("observed") <= int(name.removeprefix("over_"))).then(name)


def _calibration(name: str) -> tuple[pl.Expr, pl.Expr]:
    passed = pl.col("observed") + pl.col("growth") > int(name.removeprefix("over_"))
    happened = passed.filter(_undecided(name).is_not_null())
    return _undecided(name).mean().alias(f"{name}_chance"), happened.mean().alias(f"{name}_happened")


def _bands(value: pl.Expr, starts: tuple[float, ...], labels: list[str]) -> tuple[pl.Expr, pl.Expr]:
    """Return the number of the band that each value falls in, and its label."""
    band = pl.when(value.is_not_null()).then(pl.sum_horizontal(value >= start for start in starts[1:]))
    return band, band.replace_strict(dict(enumerate(labels)), default=None, return_dtype=pl.String)


def _age_groups(protocol: Protocol) -> tuple[pl.Expr, pl.Expr]:
    if not protocol.any_age:
        return pl.lit(0), pl.lit(protocol.duration(protocol.window))
    if protocol.clock != "seconds":
        return pl.col("age"), pl.format("{}" + protocol.duration(1)[1:], "age")
    edges = [age for age in _AGES if protocol.horizon / 500 < age < protocol.horizon]
    ends = [protocol.duration(age) for age in (*edges, protocol.horizon)]
    return _bands(pl.col("age"), (0, *edges), [f"{a} to {b}" for a, b in zip(["0", *ends], ends, strict=False)])


def _day(protocol: Protocol) -> pl.Expr:
    """The local day on which a forecast was made, or else the last whole year or step before it."""
    moment = pl.col("posted") + pl.col("age")
    if protocol.clock != "seconds":
        return (moment - 1).cast(pl.String).str.zfill(4)
    return (moment * 1000).cast(pl.Datetime("ms", protocol.timezone)).dt.to_string("%F")
