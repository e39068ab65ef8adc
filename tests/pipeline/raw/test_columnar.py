from datetime import UTC, datetime
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pytest

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw import columnar
from cassubts.pipeline.raw.columns import Columns
from cassubts.pipeline.raw.files import find
from cassubts.pipeline.raw.scan import scan
from cassubts.pipeline.stages.runner import Runner

COLUMNS = Columns({name: (name,) for name in ("user", "parent", "time")}, ("user", "time"), "")
TABLE = pl.DataFrame(
    {
        "User": [" ann", "bo", "007"],
        "parent": [None, 2**62 + 1, 7],
        "time": [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2, 3)],
        "other": [[1], [], [2, 3]],
    }
)


def read(given, **scratch):
    """The job has no scratch folder unless one is given."""
    job = SimpleNamespace(runner=Runner(), protocol=SimpleNamespace(skip_bad_lines=False), **scratch)
    done = scan(job, find([given], "")[0], COLUMNS, lambda rows: rows.frame.rows())
    return [(before + line, *cells) for before, rows in done.results for line, *cells in rows]


@pytest.mark.parametrize(
    "frame",
    [
        TABLE,
        TABLE.lazy(),
        TABLE.to_arrow(),
        TABLE.cast({"User": pl.Categorical}),
        TABLE.to_pandas(use_pyarrow_extension_array=True).set_index("time"),
        TABLE.to_pandas().assign(parent=pd.Series([None, 2**62 + 1, "7"], dtype=object)).set_axis([5, 3, 9]),
    ],
    ids=["polars", "lazy", "arrow", "categories", "pandas with an index", "pandas with mixed types"],
)
def test_a_frame_is_read_as_its_file_is(frame, tmp_path, monkeypatch):
    TABLE.write_parquet(tmp_path / "table")
    expected = read(tmp_path / "table", scratch=tmp_path)
    assert [row[:3] for row in expected] == [(1, "ann", None), (2, "bo", str(2**62 + 1)), (3, "007", "7")]
    monkeypatch.setattr(columnar, "BLOCK_ROWS", 2)
    assert read(frame) == expected


def test_a_frames_digest_follows_its_content():
    others = [TABLE.reverse(), TABLE[:2], TABLE.rename({"User": "who"}), TABLE.with_columns(parent=1), pl.DataFrame()]
    digests = [file.digest for file in find([TABLE, TABLE.lazy(), *others], "")]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 1 + len(others)


def test_a_frame_is_named_in_messages():
    with pytest.raises(InputError, match="data frame 1: there is no column 'user'"):
        read(TABLE.drop("User"))
    with pytest.raises(InputError, match="data frame 1 cannot be read by this source"):
        find([TABLE], "")[0].head(1)
