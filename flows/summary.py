"""What a preparation or a training did, in words."""

from typing import Any

from cassubts.pipeline.prepare import Prepared
from cassubts.pipeline.task.protocol import Protocol
from cassubts.pipeline.task.reasons import describe

MOST_NOTES = 8


def summary_rows(prepared: Prepared) -> list[tuple[str, int]]:
    """Return what was read, dropped, kept and skipped, each with its count."""
    counts, protocol = prepared.manifest["counts"], Protocol.from_json(prepared.manifest["protocol"])
    return [
        ("cascades read", counts["read"]),
        *((f"dropped: {describe(reason, protocol)}", count) for reason, count in counts["dropped"].items()),
        ("kept", counts["kept"]),
        *((f"in {name}", count) for name, count in counts["splits"].items()),
        *((f"skipped in the input: {describe(reason, protocol)}", n) for reason, n in counts["skipped"].items()),
    ]


def summary(prepared: Prepared) -> str:
    manifest = prepared.manifest
    if prepared.up_to_date:
        return f"{prepared.path} is up to date, with {manifest['counts']['kept']:,} cascades. --force rebuilds it."
    notes = manifest["notes"]
    more = [f"{len(notes) - MOST_NOTES} more notes are in manifest.json."] if len(notes) > MOST_NOTES else []
    return "\n".join(
        [
            str(Protocol.from_json(manifest["protocol"])),
            *(f"{count:>11,}  {what}" for what, count in summary_rows(prepared)),
            *notes[:MOST_NOTES],
            *more,
            f"Shards are in {prepared.path}",
        ]
    )


def markdown_summary(prepared: Prepared) -> str:
    """Return the summary for Prefect's UI. Notes hold file names, so they go in a code block, where they stay text."""
    manifest = prepared.manifest
    state = "Up to date" if prepared.up_to_date else "Published"
    return "\n".join(
        [
            f"{state}. {Protocol.from_json(manifest['protocol'])}\n",
            "| Cascades | Count |\n| --- | ---: |",
            *(f"| {what} | {count:,} |" for what, count in summary_rows(prepared)),
            "",
            *(f"    {line}" for note in manifest["notes"][:MOST_NOTES] for line in note.splitlines()),
        ]
    )


def scored_parts(metrics: dict[str, Any]) -> list[str]:
    """Return the sets of cascades that a run has scores for. The last says most about new ones."""
    return [part for part in ("train", "val", "test", "forward") if metrics.get(part, {}).get("cascades")]
