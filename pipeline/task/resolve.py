"""Checks options and fills in their defaults. Flags override the named protocol, which overrides the source."""

import re
from dataclasses import fields, replace
from typing import Any, Literal, get_args, get_origin
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.raw.files import is_frame
from cassubts.pipeline.sources import SOURCES
from cassubts.pipeline.task.durations import Clock, parse_duration, parse_until
from cassubts.pipeline.task.options import PrepOptions
from cassubts.pipeline.task.protocol import ALL_HOURS, Protocol, usual_step

MOST_SNAPSHOTS, NODES_A_STEP = 1000, 10

TARGETS = {"plus-one": "log2(growth + 1)", "floor": "log2(max(growth, 1))"}
_FLOORED = {"shares": (70, 15, 15), "target": TARGETS["floor"]}
PUBLISHED: dict[str, dict[str, Any]] = {
    "cassubts": {},
    "deephawkes": {"hours": (8, 19), "max_observed": 1000, "shares": (70, 15, 15)},
    "casflow": {"hours": (8, 19), "split": "casflow", **_FLOORED},
    "ctcp": {"split": "ctcp", **_FLOORED},
}
_BEYOND_WEIBO = {  # the window, the horizon, and the day before which a post must have been made
    ("casflow", "twitter"): ("1d", "32d", "2012-04-11"),
    ("casflow", "aps"): ("1095d", "7305d", "1997-01-01"),
    ("ctcp", "twitter"): ("2d", "34d", "2012-04-11"),  # every later event counts, and the data spans 33 days
    ("ctcp", "aps"): ("5y", "68y", "1998-01-01"),  # likewise, up to our longest horizon
}


def resolve(options: PrepOptions) -> Protocol:
    """Return the protocol that `options` asks for, or say which option is wrong."""
    if options.source not in SOURCES:
        raise InputError(f"Unknown source {options.source!r}: choose from {', '.join(SOURCES)}.")
    numbers = {name: value.item() for name, value in vars(options).items() if getattr(value, "ndim", 1) == 0}  # numpy's
    options = replace(options, **numbers)
    check_fields(options)
    source = SOURCES[options.source]
    reader = {field.name: getattr(options, field.name) for field in fields(source.options)} | source.fixed
    clock: Clock = "steps" if reader.get("time_unit") == "steps" else source.clock
    timezone = check_timezone(options.timezone or source.timezone)
    *usual, last_day = _BEYOND_WEIBO.get((options.protocol, options.source), (source.window, source.horizon, None))
    window, horizon = _span(options.window or usual[0], options.horizon or usual[1], clock)

    chosen = dict(PUBLISHED[options.protocol])
    if options.source != "weibo" or (options.protocol == "casflow" and window not in (3600, 7200, 10_800)):
        chosen.pop("hours", None)
    if not window:
        _check_any_age(options)
        chosen = {"hours": ALL_HOURS, "min_observed": 1}
    if options.split_file is not None and (options.split or options.shares):
        raise InputError("--split-file says which part each cascade is in: leave out --split and --shares.")
    flags = {
        "hours": None if options.hours is None else _hours(options.hours),
        "min_observed": options.min_observed,
        "max_observed": options.max_observed,
        "posted_before": last_day and parse_until(last_day, clock, timezone),
        "split": options.split if options.split_file is None else "file",
        "shares": None if options.shares is None else _shares(options.shares),
        "target": options.target and TARGETS[options.target],
        "end": None if options.until is None else parse_until(options.until, clock, timezone),
    }
    protocol = Protocol(
        source=options.source,
        window=window,
        horizon=horizon,
        step=_step(options, window or horizon, clock),
        clock=clock,
        timezone=timezone,
        name=options.protocol,
        seed=options.seed,
        sampling=options.sampling,
        later_edges=options.later_edges,
        skip_bad_lines=options.skip_bad_lines,
        reader=reader,
        **{"hours": source.hours, **chosen, **{name: value for name, value in flags.items() if value is not None}},
    )
    _check_cohort(protocol)
    return protocol


def check_fields(options: PrepOptions) -> None:
    for field in fields(options):
        value, flag = getattr(options, field.name), "--" + field.name.replace("_", "-")
        if is_frame(value) or value == field.default:
            continue
        if (only := field.metadata.get("only")) and options.source not in only:
            raise InputError(f"{flag} is for {', '.join(only)}, not {options.source}: leave it out.")
        for kind in (field.type, *get_args(field.type)):
            if get_origin(kind) is Literal and value not in get_args(kind):
                raise InputError(f"{flag} {value}: choose from {', '.join(get_args(kind))}.")


def _check_any_age(options: PrepOptions) -> None:
    fixed = ["split", "split_file", "shares", "target", "protocol", "later_edges", "silence"]
    for name in fixed + ["step"] * (options.sampling != "count"):
        if is_frame(given := getattr(options, name)) or given not in (getattr(PrepOptions, name), "off"):
            raise InputError(f"--{name.replace('_', '-')} is for one fixed window, not --window any: leave it out.")


def _check_cohort(protocol: Protocol) -> None:
    if protocol.min_observed < 1:
        raise InputError(f"--min-observed {protocol.min_observed}: give 1 or more, since the post itself counts.")
    if protocol.max_observed is not None and protocol.max_observed < protocol.min_observed:
        raise InputError(
            f"--max-observed {protocol.max_observed} is below --min-observed {protocol.min_observed}: raise it."
        )
    if not 0 <= protocol.seed < 2**32:
        raise InputError(f"--seed {protocol.seed}: give a number from 0 to {2**32 - 1}.")
    if protocol.hours != ALL_HOURS and protocol.clock != "seconds":
        raise InputError(f"--hours needs times of day, and this input counts in {protocol.clock}: leave it out.")


def _span(window: str | None, horizon: str | None, clock: Clock) -> tuple[int, int]:
    if window is None or horizon is None:
        raise InputError("This source has no default window or horizon: give both, such as --window 1h --horizon 24h.")
    first = 0 if str(window).strip().lower() == "any" else parse_duration(window, clock, "--window")
    ticks = first, parse_duration(horizon, clock, "--horizon")
    if ticks[0] >= ticks[1]:
        raise InputError(
            f"--window {window} is not before --horizon {horizon}, and both count from the post: "
            "shorten the window or lengthen the horizon."
        )
    return ticks


def _hours(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d\d?)(?::00)?\s*[-–]\s*(\d\d?)(?::00)?\s*", str(text))
    if not match or int(match[1]) > 23 or int(match[2]) > 24 or int(match[1]) == int(match[2]):
        raise InputError(f"--hours {text}: give two different whole hours, such as 8-18, or 0-24 for all.")
    return int(match[1]), int(match[2])


def _shares(text: str) -> tuple[int, ...]:
    match = re.fullmatch(r"\W*([1-9]\d?)[/,: -]+([1-9]\d?)[/,: -]+([1-9]\d?)\W*", str(text))
    if not match or sum(map(int, match.groups())) != 100:
        raise InputError(f"--shares {text}: give three whole percentages that add up to 100, such as 70/15/15.")
    return tuple(map(int, match.groups()))


def check_timezone(name: str) -> str:
    try:
        if re.match(r"localtime|posix|right/|Factory", name):  # files beside the zones, which differ by machine
            raise ValueError
        return ZoneInfo(name).key
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise InputError(f"--timezone {name}: give a zone's name, such as Asia/Shanghai or UTC.") from None


def _step(options: PrepOptions, window: int, clock: Clock) -> float:
    if options.sampling == "count":
        nodes = str(NODES_A_STEP if options.step is None else options.step)
        if not re.fullmatch(r"[1-9]\d{0,8}", nodes):
            raise InputError(f"--step {nodes}: under --sampling count give a number of nodes, such as 10.")
        return int(nodes)
    step = usual_step(window, clock) if options.step is None else parse_duration(options.step, clock, "--step")
    if window > step * MOST_SNAPSHOTS:
        raise InputError(f"That makes more than {MOST_SNAPSHOTS:,} snapshots a cascade: give a longer --step.")
    return step
