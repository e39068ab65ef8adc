"""A table of 24 M events, in time order, against the same cascades as path lines; and as messages with text ids."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.dumps.weibo import USERS
from benchmarks.harness import COMPLETE, WORK, Row, against, prepare_afresh, real, weibo_dump

TASK = ("--window", "2h", "--horizon", "24h", "--hours", "8-18", "--timezone", "Asia/Shanghai", *COMPLETE)
WAYS = {"with a cascade column": ("--cascade-column", "link_id"), "with parents only": ()}
COPIES, FOLLOWS, BATCH = 10, 50_000_000, 1_000_000


def as_events(lines: Path) -> pl.LazyFrame:
    """Return path lines as a table of events, with every id as a number."""
    names = ["cascade", "root", "posted", "count", "entry"]
    entries = pl.scan_csv(lines, separator="\t", has_header=False, new_columns=names)
    entries = entries.select("cascade", "posted", pl.col("entry").str.split(" ")).explode("entry")
    fields = pl.col("entry").str.replace(":", "/", literal=True).str.split("/").cast(pl.List(pl.Int64))
    return entries.with_columns(fields).select(
        "cascade",
        user=pl.col("entry").list.get(-2),
        parent=pl.col("entry").list.get(-3, null_on_oob=True),
        time=pl.col("posted") + pl.col("entry").list.last(),
    )


def event_table() -> Path:
    path = WORK / "events.csv"
    if not path.exists():
        as_events(weibo_dump()).sort("time").sink_csv(draft := path.with_suffix(".tmp"))
        draft.rename(path)
    return path


def message_table() -> Path:
    """Return the same events as Reddit gives them: text ids, and a parent that is the first message of that user."""
    path = WORK / "messages.csv"
    if not path.exists():
        rows = pl.read_csv(event_table()).with_row_index("id")
        firsts = rows.group_by("cascade", parent="user").agg(above=pl.min("id"))
        posts = rows.filter(pl.col("parent").is_null()).group_by("cascade").agg(post=pl.min("id"))
        rows = rows.lazy().join(firsts.lazy(), ["cascade", "parent"], "left", maintain_order="left")
        rows = rows.join(posts.lazy(), "cascade", maintain_order="left")
        above = pl.when(pl.col("above") < pl.col("id")).then("above").otherwise("post")
        kind = pl.when(above == pl.col("post")).then(pl.lit("t3_")).otherwise(pl.lit("t1_"))
        rows.select(
            link_id=pl.format("t3_m{}", "post"),
            id=pl.format("m{}", "id"),
            user=pl.format("user_{}", "user"),
            parent=pl.when(pl.col("id") != pl.col("post")).then(pl.format("{}m{}", kind, above)),
            time="time",
        ).sink_csv(draft := path.with_suffix(".tmp"))
        draft.rename(path)
    return path


def write_copies(table: Path, path: Path, *ids: str) -> None:
    """Write each batch of rows once for every copy of its cascades."""
    with path.open("wb") as out:
        for rows in pl.scan_csv(table).collect_batches(chunk_size=BATCH):
            for copy in range(COPIES):
                renamed = rows.with_columns(pl.col(ids).cast(pl.String) + str(copy))
                renamed.write_csv(out, include_header=not out.tell())


def write_follows(path: Path, edges: int) -> None:
    rng = np.random.default_rng(0)
    with path.open("wb") as out:
        for start in range(0, edges, BATCH):
            follower, followed = 1 + (USERS * rng.random((2, min(BATCH, edges - start))) ** [[1], [3]]).astype(int)
            pl.DataFrame({"follower": follower, "followed": followed}).write_csv(out, include_header=not start)


def run() -> Iterator[Row]:
    table = prepare_afresh("events", event_table(), *TASK, repeat=3)
    lines = prepare_afresh("paths", weibo_dump(), *TASK, repeat=3)
    yield against("cascade-prep events, 24 M rows of CSV, against the same path lines", table, lines, "at most 2")
    for what, options in WAYS.items():
        messages = prepare_afresh("events", message_table(), *TASK, *options, repeat=2)
        yield against(
            f"cascade-prep events, 24 M messages {what}, against the plain table", messages, table, "at most 3"
        )


def run_real() -> Iterator[Row]:
    task = "--window", "1h", "--horizon", "24h", *COMPLETE
    table = prepare_afresh("events", real("weibo-ced/events.csv.gz"), *task, repeat=3)
    lines = prepare_afresh("paths", real("weibo-ced/dataset_weibo.txt.gz"), *task, repeat=3)
    yield against("weibo-ced, 1.3 M rows, against the same path lines", table, lines)
    for name, horizon in (("forum/events.parquet", "3d"), ("r-lists/events.csv.gz", "14d")):
        for window in ("6h", "any"):
            cost = prepare_afresh("events", real(name), "--window", window, "--horizon", horizon, repeat=2)
            yield Row(f"{name}, `--window {window}`", str(cost))


def run_scale() -> Iterator[Row]:
    """Ten times the events and the messages, with cascades spread all through, and a large following network."""
    once = prepare_afresh("events", event_table(), *TASK, repeat=2)
    with TemporaryDirectory(dir=WORK) as scratch:
        write_copies(event_table(), path := Path(scratch, "table.csv"), "cascade")
        tenfold = prepare_afresh("events", path, *TASK)
        yield against("cascade-prep events, 240 M unsorted rows, against 24 M", tenfold, once, "at most 12, in 4 GiB")
        write_copies(message_table(), path, "link_id", "id", "parent")
        for what, options in WAYS.items():
            once, tenfold = (prepare_afresh("events", table, *TASK, *options) for table in (message_table(), path))
            target = f"at most 12, in 4 GiB; 24 M take {once.gib:.2f}"
            yield against(f"cascade-prep events, 240 M messages {what}, against 24 M", tenfold, once, target)
        write_follows(path, FOLLOWS)
        cost = prepare_afresh("paths", weibo_dump(), *TASK, "--follows", path)
        yield Row("cascade-prep --follows, 50 M edges", str(cost), target="6 GiB")
