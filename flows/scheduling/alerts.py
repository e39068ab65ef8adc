"""One Prefect event for each cascade that is likely to pass a size. A ledger remembers which have had theirs."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_URL, UUID, uuid5

import polars as pl
from prefect import get_client
from prefect.events import Event, Resource
from prefect.events.clients import get_events_client
from prefect.events.filters import EventFilter

from cassubts.pipeline.storage.encoding import from_parquet, to_parquet
from cassubts.pipeline.storage.outputs import replace_file

EVENT = "cassubts.cascade.alert"


def alert(ledger: Path, likely: pl.DataFrame, over: int, moment: int, forget_before: int) -> int:
    """Emit an event for each of the `likely` forecasts whose cascade has had none, and return how many.

    The ledger names an alert before it is sent, and marks it afterwards. If we are killed in between, the next call
    asks the server. A copy that is sent too soon for that has the same id, so the server drops it.
    """
    new = likely.with_columns(chance=f"over_{over}", over=over, moment=moment, sent=False).drop("^over_.*$")
    known = from_parquet(ledger).filter(pl.col("moment") >= forget_before) if ledger.exists() else new.clear()
    table = pl.concat([known, new.join(known, "cascade_id", "anti")], how="diagonal_relaxed")
    if table["sent"].all():
        return 0
    replace_file(ledger, to_parquet(table), after=[ledger.parent])
    events = [_event(ledger, row) for row in table.filter(~pl.col("sent")).drop("sent", "moment").to_dicts()]
    doubtful = (~known["sent"]).sum()
    events = [event for number, event in enumerate(events) if number >= doubtful or not _arrived(event.id)]
    asyncio.run(_emit(events))
    replace_file(ledger, to_parquet(table.with_columns(sent=True)), after=[ledger.parent])
    return len(events)


def _event(ledger: Path, forecast: dict[str, Any]) -> Event:
    name, folder = forecast["cascade_id"], str(ledger.parent.resolve())
    return Event(
        id=uuid5(NAMESPACE_URL, f"{folder}/{name}"),
        event=EVENT,
        resource=Resource({"prefect.resource.id": f"cassubts.cascade.{name}", "cassubts.folder": folder}),
        payload=forecast,
    )


def _arrived(event: UUID) -> bool:
    with get_client(sync_client=True) as client:
        return bool(client.read_events(EventFilter.model_validate({"id": {"id": [event]}}), limit=1).events)


async def _emit(events: Sequence[Event]) -> None:
    """Unlike `emit_event`, this returns only once the server has each."""
    async with get_events_client(checkpoint_every=1) as client:
        for event in events:
            await client.emit(event)
