"""A rolling backtest of boosted trees, one set for each age, refitted at each origin.

    python -m benchmarks.yardsticks.backtest EVENTS --horizon 3d --ages 2h,6h --origins 2023-01-01 --until 2024-01-01
    python -m benchmarks.yardsticks.backtest PAPERS.json --horizon 5y --ages 1y,2y --origins 1997,1998 --until 2002

EVENTS is CSV or Parquet with `cascade`, `user`, `parent` and `time`, and a cascade's first row in time is its post.
A date means its first second in UTC, and a year its end.

A query is a cascade at an age, if it has `--min-observed` events by then and its horizon is not after `--until`. The
latest origin not after its moment answers it, with trees that saw only the cascades finished by that origin. Their
errors on the newest fifth of those, held out, give the quantiles. It prints JSON: the MSLE and the pinball loss, on
log2(growth + 1). With `--forecasts`, it scores that file too, which must have the same queries and labels.
"""

import argparse
import json
import sys
from datetime import datetime
from itertools import pairwise

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.yardsticks.boosted import LATE, PACE

LEVELS = np.linspace(0.05, 0.95, 19)
TREES = {"max_iter": 250, "learning_rate": 0.025, "max_depth": 4, "max_features": 0.4, "early_stopping": False}
QUERY = ["cascade_id", "age", "observed", "growth"]


def citation_events(file: str) -> pl.DataFrame:
    papers = pl.read_ndjson(file, schema={"id": pl.String, "year": pl.Int64, "references": pl.List(pl.String)})
    with_itself = pl.concat_list("id", pl.col("references").fill_null([])).list.unique()
    events = papers.select(user="id", time="year", cascade=with_itself).explode("cascade")
    events = events.join(papers.select(cascade="id", posted="year"), "cascade")
    return events.filter(pl.col("time") >= pl.col("posted")).with_columns(parent="cascade", time_of_day=0)


def table_events(file: str) -> pl.DataFrame:
    table = (
        pl.read_parquet(file).cast(pl.String) if file.endswith(".parquet") else pl.read_csv(file, infer_schema=False)
    )
    time, posted = pl.col("time"), pl.min("time").over("cascade")
    time = pl.coalesce(time.str.to_integer(strict=False), time.str.to_datetime("%+", strict=False).dt.epoch("s"))
    return table.with_columns(time).with_columns(posted=posted, time_of_day=posted % 86_400)


def queries(events: pl.DataFrame, age: int, task: argparse.Namespace) -> pl.DataFrame:
    """Return the cascades that can be asked and scored at this age, oldest first, with their `features`."""
    since, size = pl.col("since"), pl.len()
    events = events.filter(since < task.horizon, pl.col("posted") + task.horizon <= task.until)
    late = [(since >= share * age).sum() for share in LATE]
    children = pl.col("parent").drop_nulls().unique_counts()
    features = [(count + 1).log(2) for count in (size, *late, children.max())]
    features += [count / size for count in (*late, children.max(), children.len(), pl.n_unique("user"))]
    features += [*(since.quantile(share) / age for share in PACE), pl.first("time_of_day")]
    named = {f"feature {number}": each.cast(pl.Float64).fill_null(0) for number, each in enumerate(features)}
    seen = events.filter(since < age).group_by("posted", "cascade").agg(observed=size, **named)
    return (
        seen.filter(pl.col("observed") >= task.min_observed)
        .join(events.group_by("cascade").agg(growth=(since >= age).sum()), "cascade")
        .sort("posted", "cascade")
        .select("posted", "observed", "growth", cascade_id="cascade", age=age, features=pl.concat_arr(*named))
    )


def answer(asked: pl.DataFrame, finished: pl.DataFrame) -> pl.DataFrame:
    def predict(known: pl.DataFrame, new: pl.DataFrame) -> np.ndarray:
        trees = HistGradientBoostingRegressor(**TREES, random_state=0)
        return trees.fit(known["features"].to_numpy(), log(known["growth"])).predict(new["features"].to_numpy())

    older = finished.head(4 * len(finished) // 5)
    newest = finished.slice(len(older))
    mean = predict(finished, asked)
    quantiles = np.add.outer(mean, np.quantile(log(newest["growth"]) - predict(older, newest), LEVELS))
    return asked.select(QUERY).with_columns(predicted=2 ** mean.clip(0) - 1, quantiles=2 ** quantiles.clip(0) - 1)


def backtest(task: argparse.Namespace) -> pl.DataFrame:
    events = (citation_events if ".json" in task.file else table_events)(task.file)
    events, posted, answers = events.with_columns(since=pl.col("time") - pl.col("posted")), pl.col("posted"), []
    for age in task.ages:
        table = queries(events, age, task)
        for origin, stop in pairwise([*task.origins, task.until]):
            if len(asked := table.filter(posted + age >= origin, posted + age < stop)):
                answers.append(answer(asked, table.filter(posted + task.horizon <= origin)))
    return pl.concat(answers)


def log(counts: pl.Series) -> np.ndarray:
    return np.log2(counts.to_numpy().astype(float) + 1)


def score(forecasts: pl.DataFrame) -> dict[str, float]:
    actual = log(forecasts["growth"])
    above = actual[:, None] - log(forecasts["quantiles"].cast(pl.Array(pl.Float64, len(LEVELS))))
    return {
        "queries": len(actual),
        "msle": np.square(actual - log(forecasts["predicted"])).mean(),
        "pinball": (above * (LEVELS - (above < 0))).mean(),
        "coverage": ((above[:, 0] > -1e-6) & (above[:, -1] < 1e-6)).mean(),
    }


def duration(text: str) -> int:
    return int(text[:-1]) * {"s": 1, "m": 60, "h": 3600, "d": 86_400, "y": 1}[text[-1]]


def moment(text: str) -> int:
    return int(text) + 1 if len(text) == 4 else int(datetime.fromisoformat(f"{text}T00:00Z").timestamp())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--horizon", type=duration, required=True)
    parser.add_argument("--until", type=moment, required=True)
    parser.add_argument("--ages", type=lambda text: [*map(duration, text.split(","))], required=True)
    parser.add_argument("--origins", type=lambda text: [*map(moment, text.split(","))], required=True)
    parser.add_argument("--min-observed", type=int, default=1)
    parser.add_argument("--forecasts", help="the forecasts.parquet of cascade-backtest")
    task = parser.parse_args()
    plain = backtest(task)
    scores = {"yardstick": score(plain)}
    if task.forecasts:
        for (model,), forecasts in pl.read_parquet(task.forecasts).group_by("model", maintain_order=True):
            differing = set(forecasts[QUERY].rows()) ^ set(plain[QUERY].rows())
            if differing or len(forecasts) != len(plain):
                sys.exit(f"{model} has {len(forecasts)} queries, not {len(plain)}, or others: {sorted(differing)[:3]}")
            scores[model] = score(forecasts)
    print(json.dumps(scores))


if __name__ == "__main__":
    main()
