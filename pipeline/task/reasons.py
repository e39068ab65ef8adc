"""Why a cascade is dropped, in words, and what a user can do about it."""

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.task.protocol import Protocol


def describe(reason: str, protocol: Protocol) -> str:
    """Return a reason in words."""
    return {
        "bad_line": "malformed line",
        "id_clash": "one id on different posts",
        "duplicate": "copy of another line",
        "outside_hours": "posted outside hours {}-{}".format(*protocol.hours),
        "posted_late": f"posted too late for --protocol {protocol.name}",
        "not_in_split": "not in --split-file",
        "too_small": f"fewer than {protocol.min_observed} observed",
        "too_large": f"more than {protocol.max_observed} observed",
        "silent": "3 years in a row with no citation",
        "too_young": "posted where the data has a hole or has ended"
        if protocol.any_age
        else "not followed as far as the horizon",
        "no_post": "no post in the data",
        "no_cascade": "row that names no cascade",
        "before_post": "row earlier than its post",
        "shared_row": "row that was exported more than once",
        "outside_dump": "reference to a paper outside the dump",
        "self_citation": "self-citation",
        "older_citer": "citer older than the paper it cites",
    }.get(reason, reason.replace("_", " "))


def refuse_empty(dropped: dict[str, int], coverage: list[str], protocol: Protocol) -> InputError:
    """Name the filter that took the last cascades, and what to change."""
    remedies = {
        "too_young": " ".join([*coverage, "Shorten --horizon, or give --until if the data is whole up to later"]),
        "silent": "Pass --silence off",
        "too_large": "Raise --max-observed",
        "too_small": "Lower --min-observed or lengthen --window",
        "outside_hours": "Widen --hours; 0-24 keeps all",
        "posted_late": "Leave out --protocol",
        "not_in_split": "Give a --split-file that spells ids as the raw input does",
        "no_post": "Give the posts' file to --raw too, or leave the parent empty in each post's own row",
        "id_clash": "Give each post its own id",
        "bad_line": "Run without --skip-bad-lines to see what is wrong",
    }
    for reason, remedy in remedies.items():
        if count := dropped.get(reason):
            return InputError(
                f"The cohort is empty: the last {count:,} of {sum(dropped.values()):,} cascades were dropped "
                f"({describe(reason, protocol)}). {remedy}."
            )
    return InputError("The cohort is empty: the input holds no cascades. Check that --raw names the right files.")
