import pytest

from cassubts.model.study.options import StudyOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.task.durations import DAY
from cassubts.pipeline.task.protocol import Protocol

PAPER = Protocol("weibo", 3600, 4380 * 60, 450)


def test_the_defaults_are_the_papers():
    ladder, rule = StudyOptions().ladder(PAPER), StudyOptions().peak_rule(PAPER)
    assert [ticks / 60 for ticks in ladder] == [75, 90, 150, 240, 420, 900, 1980, 4380]
    assert (rule.k, rule.w, rule.m, rule.interval, rule.intervals) == (4, 2, 10, 3600, 73)


@pytest.mark.parametrize(
    ("protocol", "ladder", "interval"),
    [
        (Protocol("dblp", 5, 8, 1, "years"), [6, 7, 8], 1),
        (Protocol("synthetic", 3, 4, 1, "steps"), [4], 1),
        (Protocol("events", 3600, 3660, 450), [3660], 50),
        (Protocol("paths", 2 * DAY, 5 * DAY, 1, reader={"time_unit": "d"}), [3 * DAY, 4 * DAY, 5 * DAY], DAY),
    ],
)
def test_defaults_are_no_finer_than_the_clock(protocol, ladder, interval):
    assert (StudyOptions().ladder(protocol), StudyOptions().peak_rule(protocol).interval) == (ladder, interval)


@pytest.mark.parametrize("horizons", ["6h, 75m,360m", "75m,6h,", ["6h", "75m"]])
def test_horizons_may_come_in_any_order_and_as_a_list(horizons):
    assert StudyOptions(horizons=horizons).ladder(PAPER) == [4500, 21600]


@pytest.mark.parametrize(
    "given",
    [
        {"horizons": "1h"},
        {"horizons": "74h"},
        {"horizons": "soon"},
        {"horizons": ","},
        {"horizons": 2},
        {"peak_interval": "1s"},
        {"peak_interval": "73h"},
        {"peak_w": 0},
        {"peak_k": float("nan")},
        {"seed": -1},
    ],
)
def test_a_bad_option_is_named(given):
    with pytest.raises(InputError, match="^--" + next(iter(given)).replace("_", "-")):
        options = StudyOptions(**given)
        options.ladder(PAPER)
        options.peak_rule(PAPER)
