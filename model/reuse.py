"""Lets the trainings of one model on one shard folder share their encoded cascades, whatever their seeds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict
from typing import Any

import polars as pl

from cassubts.model.interface import Model
from cassubts.model.settings import TrainerSettings
from cassubts.model.state import to_files

_KEPT: ContextVar[dict[Any, Any] | None] = ContextVar("kept", default=None)


@contextmanager
def reusing(kept: dict[Any, Any]) -> Iterator[None]:
    token = _KEPT.set(kept)
    try:
        yield
    finally:
        _KEPT.reset(token)


def about_to_encode(model: Model) -> None:
    """Forget what was kept, unless `fitted` and the settings, but for the trainer's, are as they were then."""
    if (kept := _KEPT.get()) is not None:
        settings = {name: each for name, each in asdict(model.settings).items() if not hasattr(TrainerSettings, name)}
        if kept.get("encoder") != (encoder := (type(model), settings, to_files(model.fitted))):
            kept.clear()
            kept["encoder"] = encoder


def reused[T](use: str, queries: pl.DataFrame, encode: Callable[[], T]) -> T:
    """Return what `encode` gave for this use of these queries, calling it only if that is not kept."""
    if (kept := _KEPT.get()) is None:
        return encode()
    if (key := (use, *queries["cascade_id"])) not in kept:
        kept[key] = encode()
    return kept[key]
