import pytest

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.task.options import PrepOptions
from cassubts.pipeline.task.resolve import resolve


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"window": 3600, "horizon": 86400, "hours": (8, 18), "shares": (70, 10, 20), "step": 450}),
        ({"window": "1.5H", "horizon": "2 days"}, {"window": 5400, "horizon": 172800}),
        ({"until": "2016/6/1"}, {"end": 1464710400}),
        ({"until": "2016-06-01T00:00Z"}, {"end": 1464739200}),
        ({"protocol": "deephawkes"}, {"hours": (8, 19), "max_observed": 1000, "split": "time", "shares": (70, 15, 15)}),
        ({"protocol": "casflow"}, {"hours": (8, 19), "split": "casflow", "target": "log2(max(growth, 1))"}),
        ({"protocol": "casflow", "window": "30m"}, {"hours": (8, 18)}),
        ({"protocol": "ctcp"}, {"hours": (8, 18), "split": "ctcp", "target": "log2(max(growth, 1))"}),
        ({"protocol": "casflow", "hours": "0-24", "split": "time"}, {"hours": (0, 24), "split": "time"}),
        ({"source": "dblp", "until": "1999"}, {"window": 5, "horizon": 8, "end": 2000, "step": 1}),
    ],
)
def test_flags_override_the_protocol_which_overrides_the_source(options, expected):
    protocol = resolve(PrepOptions(**{"source": "weibo"} | options))
    assert {name: getattr(protocol, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "myspace"}, "choose from weibo, dblp"),
        ({"window": "3600"}, "with a unit"),
        ({"window": "0h"}, "whole number"),
        ({"window": "24h"}, "shorten the window"),
        ({"source": "dblp", "window": "2h"}, "such as 5y"),
        ({"source": "paths"}, "no default window"),
        ({"hours": "8"}, "such as 8-18"),
        ({"until": "01/02/2016"}, "year first"),
        ({"step": "1s"}, "more than 1,000 snapshots"),
        ({"sampling": "count", "step": "5m"}, "number of nodes"),
        ({"sampling": "all"}, "choose from window, cumulative, count"),
        ({"split": "by-hand"}, "choose from time"),
        ({"max_observed": 5}, "below --min-observed"),
        ({"until": "0001-01-01"}, "year first"),
        ({"hours": (8, 18)}, "such as 8-18"),
        ({"source": "events", "timezone": "localtime"}, "such as Asia/Shanghai"),
        ({"nodes": 50}, "is for synthetic"),
        ({"source": "events", "timezone": "Mars"}, "such as Asia/Shanghai"),
    ],
)
def test_a_wrong_option_gets_its_remedy(options, message):
    with pytest.raises(InputError, match=message):
        resolve(PrepOptions(**{"source": "weibo"} | options))
