"""Ten times the events and the messages, with cascades spread all through, and a following network of 50 M edges."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.events import TASK, WAYS, event_table, message_table
from benchmarks.harness import WORK, Row, against, prepare_afresh, weibo_dump

COPIES, FOLLOWS, USERS, BATCH = 10, 50_000_000, 6_738_040, 1_000_000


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
        yield Row("cascade-prep --follows, 50 M edges", f"{cost.seconds:.2f} s, {cost.gib:.2f} GiB", target="6 GiB")
