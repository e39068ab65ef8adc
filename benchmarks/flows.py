"""What Prefect adds to a run, and what the cache saves, on the full-size Weibo dump."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.harness import COMPLETE, WORK, Cost, Row, against, measure, weibo_dump

FILES, REPEAT = 10, 3


def run() -> Iterator[Row]:
    dump = weibo_dump()
    with TemporaryDirectory(dir=WORK) as scratch, patch.dict(os.environ, PREFECT_HOME=scratch, PREFECT_API_URL=""):
        yield from _cache(dump, Path(scratch))
        yield _prefect(dump, Path(scratch))


def _cache(dump: Path, scratch: Path) -> Iterator[Row]:
    raw, out = scratch / "raw", scratch / "ten"
    last = _cut(dump, raw)[-1]
    full = min(_build(raw, out) for _ in range(REPEAT))
    idle = _prep(raw, out, repeat=REPEAT)
    assert "up to date" in idle.output
    yield against("cascade-prep with nothing changed, against a full build", idle, full, "under 1 s")

    def add_last() -> Cost:
        aside = last.rename(scratch / last.name)
        _prep(raw, out)
        aside.rename(last)
        return _prep(raw, out)

    added = min(add_last() for _ in range(REPEAT))
    yield against("Adding a tenth file to nine, against a full build", added, full, "at most 0.35")


def _prefect(dump: Path, scratch: Path) -> Row:
    from cassubts.flows.scheduling.server import local_server  # Prefect reads its home when it is imported

    with local_server(port=0, ui=False) as address:
        direct = min(_build(dump, scratch / "direct") for _ in range(REPEAT))
        with patch.dict(os.environ, PREFECT_API_URL=f"{address}/api"):
            flow = min(_build(dump, scratch / "flow") for _ in range(REPEAT))
    row = against("A flow run with the server up, against a direct run", flow, direct, "at most 5 s more")
    return row._replace(ratio=f"{flow.seconds - direct.seconds:+.2f} s")


def _prep(raw: Path, out: Path, repeat: int = 1) -> Cost:
    return measure("cascade-prep", "weibo", "--raw", raw, "--out", out, *COMPLETE, repeat=repeat)


def _build(raw: Path, out: Path) -> Cost:
    shutil.rmtree(out, ignore_errors=True)
    return _prep(raw, out)


def _cut(dump: Path, folder: Path) -> list[Path]:
    """Write the dump as files of equal size."""
    folder.mkdir()
    paths, size = [folder / f"part-{number}.txt" for number in range(FILES)], dump.stat().st_size
    with dump.open("rb") as whole:
        for number, path in enumerate(paths, 1):
            with path.open("wb") as part:
                while whole.tell() < size * number // FILES:
                    part.writelines(whole.readlines(1 << 18))
    return paths
