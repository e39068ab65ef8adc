from datetime import UTC, date, datetime

import polars as pl
import pytest

from cassubts.pipeline.raw.rows import Rows
from cassubts.pipeline.raw.times import parse_times

MOMENT = 1_706_711_400_000  # 2024-01-31 14:30 UTC
MIDNIGHT = 1_706_659_200_000


def parsed(*cells, timezone="UTC", order=None):
    rows = Rows(pl.DataFrame({"time": cells}).with_row_index("line", 1), len(cells))
    findings = parse_times(rows, timezone, order)
    return rows.frame["time"].to_list(), rows.problem, findings


ABSOLUTE = [
    *("1706711400", "1706711400000", "1706711400000000", "1706711400000000000", "1706711400.0", "1706711400000.0"),
    *("1,706,711,400", "1.7067114000E+09", "2024-01-31T14:30:00Z", "2024-01-31T22:30:00+08:00"),
    *("2024-01-31 20:00:00+0530", "2024-01-31 09:30:00 -05:00", "2024-01-31 15:30:00+01", "2024-01-31 14:30:00 UTC"),
    *("Wed Jan 31 22:30:00 +0800 2024", "Wed, 31 Jan 2024 14:30:00 GMT", "2024/1/31 22:30 GMT+8", "20240131T143000Z"),
    "2024-01-31T14:30:00.000000000Z",
]
LOCAL = [
    *("2024-01-31 14:30:00", "2024-01-31T14:30", "2024/1/31 14:30", "31/01/2024 14:30", "31.01.2024, 14:30:00"),
    *("1/31/2024 2:30:00 PM", "1/31/24 14:30", "January 31st, 2024 at 2:30 p.m.", "31-Jan-24 14:30", "20240131143000"),
    *(
        "202401311430",
        "2024年1月31日 14:30",
        "2024年1月31日下午2:30",
        "２０２４-01-31 14:30",
        "Jan 31, 2024, 2:30\u202fPM",
    ),
]


@pytest.mark.parametrize("cell", ABSOLUTE + LOCAL)
def test_each_form_gives_the_moment(cell):
    times, problem, findings = parsed(cell, timezone="Asia/Shanghai")
    assert (times, problem) == ([MOMENT - 8 * 3_600_000 * (cell in LOCAL)], None)
    assert findings.zoneless == (cell in LOCAL)


def test_forms_may_be_mixed():
    assert parsed(*ABSOLUTE, *LOCAL)[0] == [MOMENT] * len(ABSOLUTE + LOCAL)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1706711400.123", MOMENT + 123),
        ("1706711400,5", MOMENT + 500),
        ("2024-01-31T14:30:00.25Z", MOMENT + 250),
        ("31 Jan 2024 14:30:00.25", MOMENT + 250),
        ("2024-01-31", MIDNIGHT),
        ("1/31/2024 12:00 AM", MIDNIGHT),
        ("1/31/2024 12:00 PM", MIDNIGHT + 12 * 3_600_000),
        ("-86400", -86_400_000),
        (date(2024, 1, 31), MIDNIGHT),
        (datetime(2024, 1, 31, 14, 30, tzinfo=UTC), MOMENT),
    ],
)
def test_fractions_days_and_noon(cell, expected):
    assert parsed(cell)[0] == [expected]


@pytest.mark.parametrize(
    "cell",
    [
        *("soon", "NaN", "inf", "14:30", "2024-01", "2024-02-30", "2024-01-31 24:30", "1/31/2024 14:30 PM"),
        *("2024-01-31 14:30 CST", "0001-01-01 00:00:00", "9999-12-31", "1.70671E+12", "17067114000", "9" * 30),
        *("2024-01-31 14:3", "2024-01-31 14:30:0", "2024-01-31 14:30:00+08:0", "2024-01-31 14:30:00-"),
    ],
)
def test_what_is_no_time_is_refused_by_line(cell):
    times, (line, problem), _ = parsed("1706711400", cell)
    assert (times, line) == ([MOMENT], 2)
    assert cell in problem
    assert parsed(cell)[0] == []


@pytest.mark.parametrize("cell", ["01/02/2024", "01.02.2024", "01/02/24"])
def test_day_and_month_are_never_guessed(cell):
    times, _, findings = parsed(cell)
    assert (times, findings.examples) == ([], {"doubtful": (1, cell)})
    assert parsed(cell, order="dmy")[0] == parsed("2024-02-01")[0]
    assert parsed(cell, order="mdy")[0] == parsed("2024-01-02")[0]


def test_the_clocks_changing():
    times, problem, findings = parsed("2024-10-27 02:30", "2024-03-31 02:30", timezone="Europe/Berlin")
    assert (times, findings.twice) == (parsed("2024-10-27 02:30+02:00")[0], 1)
    assert "does not exist in Europe/Berlin" in problem[1]
