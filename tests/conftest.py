import os
from itertools import count

import pytest
from hypothesis import HealthCheck, settings

from benchmarks.harness import SHARED
from benchmarks.simulate import simulate
from cassubts.pipeline.prepare import prepare
from cassubts.pipeline.shards import Shards

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests already run on every core
os.environ.pop("PREFECT_API_URL", None)
os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder with the real data, in `data/`. A file missing from it is a failure."""
    if not SHARED.is_dir():
        pytest.skip("the real data is not here: set CASSUBTS_SHARED")
    return SHARED


@pytest.fixture(scope="session")
def dump(tmp_path_factory):
    """300 simulated path lines. Do not change the file."""
    path = tmp_path_factory.mktemp("raw") / "dump.txt"
    path.write_text("".join(simulate(300)))
    return path


@pytest.fixture(scope="session")
def shard_folder(dump, tmp_path_factory):
    """The shards of `dump`, with default settings. Do not change the folder."""
    return prepare("weibo", raw=dump, out=tmp_path_factory.mktemp("shards"), until="2020-01-01").path


@pytest.fixture
def prep(tmp_path):
    """Prepare a file's content, or files given as `raw`, and open the shards. By default every cascade is kept."""
    numbers = count()

    def prep(content=None, source="weibo", **options):
        folder = tmp_path / f"prep-{next(numbers)}"
        folder.mkdir()
        if content is not None:
            options["raw"] = folder / "lines.txt"
            options["raw"].write_bytes(content if isinstance(content, bytes) else "".join(content).encode())
        everything = {"hours": "0-24", "min_observed": 1, "until": "2020-01-01"}
        return Shards(prepare(source, out=folder / "shards", **everything | options).path)

    return prep


@pytest.fixture(scope="session")
def content_of():
    """All that a shard folder says of its cascades, in a form that compares with ==."""

    def content_of(shards):
        frames = shards.cascades, shards.nodes(), shards.events(), shards.changes()
        return [frame.rows() for frame in frames], shards.later()["time"].tolist()

    return content_of
