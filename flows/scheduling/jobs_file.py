"""Reads the TOML file of `cascade-schedule`: a table a job, named as the job is."""

import re
import tomllib
from dataclasses import fields
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from cassubts.flows.scheduling.jobs import ScheduledJob
from cassubts.model.train_options import TrainOptions
from cassubts.pipeline.errors import InputError
from cassubts.pipeline.task.options import PrepOptions

T = TypeVar("T")

LARGEST = 1 << 20
_KEYS = ["source", "options", "cron", "interval", "timezone", "train", "dask"]
_OPTIONS = [field.name for field in fields(PrepOptions)[1:]]
_NAME = re.compile(r"\w[\w -]{0,99}")


def read_jobs(path: Path) -> list[ScheduledJob]:
    """Return the file's jobs, checked. If any is wrong, the error has a line for each that is."""
    jobs, problems = [], []
    owners: dict[Path, str] = {}
    for name, table in _load(path).items():
        try:
            job = _job(name, table, path.parent)
            job.check()
            for out in job.outputs:
                if (owner := owners.setdefault(out.resolve(), name)) != name:
                    raise InputError(f"Job {owner} writes {out} too, and each would undo the other: give another out.")
            jobs.append(job)
        except InputError as error:
            problems.append(f"{path}, job {name}: {error}")
    if problems:
        raise InputError("\n".join(problems))
    return jobs


def _load(path: Path) -> dict[str, Any]:
    if path.stat().st_size > LARGEST:
        raise InputError(f"{path} is over {LARGEST >> 20} MiB, which no file of jobs is: name a TOML file or a source.")
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
    if not tables:
        raise InputError(f'{path} has no jobs: add a table such as [nightly], with source = "weibo" and a cron.')
    return tables


def _job(name: str, table: Any, folder: Path) -> ScheduledJob:
    if not isinstance(table, dict) or "source" not in table:
        raise InputError('A job is a table of its own, such as [nightly], with a line such as source = "weibo".')
    if not _NAME.fullmatch(name):
        raise InputError("Give it a name of up to 100 letters, digits, spaces, - and _.")
    if misplaced := next((key for key in table if key not in _KEYS and key.replace("-", "_") in _OPTIONS), None):
        raise InputError(f"{misplaced} is an option of cascade-prep: move it under [{name}.options].")
    table = _known(table, _KEYS, "the job")
    options = {**_known(table.pop("options", {}), _OPTIONS, "options"), "source": table.pop("source")}
    if isinstance(options.get("raw"), str):
        options["raw"] = [options["raw"]]
    train = table.pop("train", False)
    if train is not False:
        train = _known({} if train is True else train, [field.name for field in fields(TrainOptions)], "train")
        table["train"] = _typed(train, TrainOptions, folder)
    return _typed({**table, "name": name, "options": _typed(options, PrepOptions, folder)}, ScheduledJob, folder)


def _known(table: Any, keys: list[str], where: str) -> dict[str, Any]:
    """Return the table with its keys spelt as fields are: `min-observed` is `min_observed`."""
    if not isinstance(table, dict):
        raise InputError(f"{where} = {table!r}: give a table{', true or false' * (where == 'train')}.")
    spelt = {key.replace("-", "_"): value for key, value in table.items()}
    if len(spelt) < len(table):
        raise InputError(f"One key of {where} is there twice, with - and with _: keep one.")
    for key in spelt.keys() - keys:
        close = get_close_matches(key, keys, 1)
        raise InputError(f"Unknown key {key!r} in {where}: {'write' if close else 'use'} {', '.join(close or keys)}.")
    return spelt


def _typed(table: dict[str, Any], kind: type[T], folder: Path) -> T:
    """Make a dataclass. Paths count from the file's folder, and `until = 1999` is as good as `until = "1999"`."""

    def path(_: type, text: Any) -> Path:
        if not isinstance(text, str | Path) or "\0" in str(text):
            raise TypeError("Expected a path in quotes")
        return folder / Path(text).expanduser()

    texts = {field.name for field in fields(kind) if field.type == str | None}  # type: ignore[arg-type]
    table = {key: str(v) if key in texts and isinstance(v, int | date) else v for key, v in table.items()}
    try:
        return msgspec.convert(table, kind, dec_hook=path)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).replace("`", "").partition(" - at $.")
        raise InputError(f"{key}: {problem}.") from None
