import random
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw import files

T = 1_352_250_000
RNG = random.Random(0)
CASCADES = [
    [(str(RNG.randrange(50)), T + 977 * number + age) for age in [0, *RNG.sample(range(1, 9000), RNG.randrange(1, 9))]]
    for number in range(12)
]
SPANS = {"source": "paths", "window": "1h", "horizon": "24h", "timezone": "Asia/Shanghai"}


def date(time):
    return datetime.fromtimestamp(time, ZoneInfo("Asia/Shanghai")).strftime("%Y-%m-%d-%H:%M:%S")


def path_line(number, events):
    root, posted = events[0]
    paths = " ".join(f"{root}/{user}:{time - posted}" for user, time in events)
    return f"{number}\t{root}\t{posted}\t{len(events)}\t{paths}\n"


def total(number, events):
    (root, posted), *reposts = events
    return f"{number} {date(posted)} {root} 999\r\n" + "".join(f"{user} {date(at)} " for user, at in reposts) + "\r\n"


LAYOUTS = {
    "commas": lambda _, events: "".join(f"{user} {time}," for user, time in events) + "\n",
    "exponents": lambda _, events: ",".join(f"{user} {time / 1e9}e+9" for user, time in events) + "\r\n",
    "spaces": lambda _, events: "".join(f"{user},{time / 1e9}e+12 " for user, time in events) + "\n",
    "hours": lambda _, events: " ".join(f"{user},{time / 3600:.6f}" for user, time in events) + "\n",
    "total": total,
    "reposts": lambda number, events: f"{number}\t{len(events)}\n" + "".join(f"{at}\t{who}\n" for who, at in events),
}


def written(layout):
    return "".join(layout(number, events) for number, events in enumerate(CASCADES, 1))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 300)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_shards_of_path_lines(prep, content_of, layout):
    unit = {"time_unit": "h"} if layout == "hours" else {}
    assert content_of(prep(written(LAYOUTS[layout]), **SPANS, **unit)) == content_of(prep(written(path_line), **SPANS))


def labels(shards):
    return shards.cascades.select("cascade_id", "root", "observed", "growth").rows()


def test_small_times_need_a_unit_and_a_first_user_may_have_none(prep):
    lines = "\n95 856 100,13 3699,32 3700,\n7 0 200\n"
    with pytest.raises(InputError, match=r"times such as 3699 .*--time-unit"):
        prep(lines, **SPANS)
    assert labels(prep(lines, **SPANS, time_unit="s")) == [("2", "95", 3, 1), ("3", "7", 2, 0)]


def test_lines_of_several_files_are_told_apart(prep, tmp_path):
    (raw := tmp_path / "raw").mkdir()
    for name in ("cascade.txt", "cascadetest.txt"):
        (raw / name).write_text(f"1,{T} 2,{T + 5}\n")
    assert sorted(prep(raw=raw, **SPANS).cascades["cascade_id"]) == ["cascade.txt:1", "cascadetest.txt:1"]


def test_a_post_may_have_no_reposts_and_one_before_it_is_counted(prep):
    shards = prep(total(1, [("5", T)]) + total(2, [("6", T + 9), ("7", T), ("8", T + 9)]))
    assert labels(shards) == [("1", "5", 1, 0), ("2", "6", 2, 0)]
    assert shards.manifest["counts"]["skipped"] == {"before_post": 1}


@pytest.mark.parametrize(
    ("layout", "bad", "cause"),
    [
        ("commas", f"1 {T},2\n", "is not written as users and times"),
        ("commas", f"1 {T},2 {T}000\n", "in another unit"),
        ("total", f"99 {date(T)} 1 5\n2 2012-13-01-00:00:00\n", "no real date"),
        ("total", f"99 {date(T)} 1 5\n2 2012-11-0", "is not written as `id date user count`"),
        ("reposts", f"99\t2\n{T}\t1\n", "fewer reposts than it states"),
    ],
)
def test_a_bad_cascade_is_named_or_dropped(prep, layout, bad, cause):
    sound = written(LAYOUTS[layout])
    with pytest.raises(InputError, match=rf"line {len(sound.splitlines()) + 1}: .*{re.escape(cause)}"):
        prep(sound + bad, **SPANS)
    counts = prep(sound + bad, **SPANS, skip_bad_lines=True).manifest["counts"]
    assert (counts["kept"], counts["dropped"]) == (12, {"bad_line": 1})
