"""Stages as Prefect tasks, and which faults are worth another try."""

import errno
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any

from prefect import State, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import deployment
from prefect.settings import get_current_settings

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.stages.runner import Runner
from cassubts.pipeline.storage.locks import lock

RETRY_DELAYS = [2.0, 15.0, 60.0]
_LASTING = (PermissionError, FileExistsError, IsADirectoryError, NotADirectoryError)
_LASTING_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.ENAMETOOLONG, errno.ELOOP)

WATCHER: ContextVar[Runner] = ContextVar("watcher")
"""Set it around a flow to follow the run's progress, as `cascade-prep` does."""


class FlowRunner(Runner):
    """Runs each stage as a task with the stage's name."""

    def __init__(self) -> None:
        watcher = WATCHER.get(Runner())

        def say(message: str) -> None:
            get_run_logger().warning(message)
            watcher.say(message)

        super().__init__(watcher.progress, say)

    def stage[R](self, name: str, work: Callable[[], R]) -> R:
        return super().stage(name, lambda: as_task(name, work))


def taking_turns() -> AbstractContextManager[object]:
    """Wait for any other job on this machine, served or on a work pool, since each uses every core."""
    (home := get_current_settings().home).mkdir(parents=True, exist_ok=True)
    return lock(home / "cassubts-turn.lock", "ab") if deployment.id else nullcontext()


def as_task[R](name: str, work: Callable[[], R], retried: bool = False) -> R:
    """Run `work` as a task. Prefect stores no result: the shard folder has the only cache."""

    @task(
        name=name,
        task_run_name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS) if retried else 0,
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_may_pass,
    )
    def stage() -> R:
        return work()

    return stage()


def _may_pass(task: Any, run: Any, state: State[Any]) -> bool:
    error = state.data
    return isinstance(error, OSError) and not isinstance(error, _LASTING) and error.errno not in _LASTING_CODES


def _without_traceback(record: logging.LogRecord) -> bool:
    """Bad input and faults of the disk explain themselves. A traceback is for our own bugs."""
    if record.exc_info and isinstance(record.exc_info[1], InputError | OSError):
        record.exc_info = None
    return True


for _name in ("prefect.task_runs", "prefect.flow_runs", "prefect.engine"):
    logging.getLogger(_name).addFilter(_without_traceback)
