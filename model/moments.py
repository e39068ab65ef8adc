"""A list of times since the post, as `--at` and `--horizons` take it."""

from collections.abc import Iterable

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.task.durations import Clock, parse_duration


def parse_moments(given: str | Iterable[str], clock: Clock, flag: str) -> list[int]:
    """Return "6h,2h" or ["6h", "2h"] in ticks, rising and each once."""
    texts = given if isinstance(given, Iterable) and not isinstance(given, str) else str(given).split(",")
    moments = {parse_duration(text, clock, flag) for text in texts if str(text).strip()}
    if not moments:
        raise InputError(f"{flag} names no time: give one or more, with commas between them.")
    return sorted(moments)
