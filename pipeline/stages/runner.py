"""Where stages and blocks run. The stages know nothing of it: `flows` swaps in a progress bar, Prefect or Dask."""

import os
import signal
import typing
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from cassubts.pipeline.raw.files import Span

_FOR_BLOCKS = {"POLARS_MAX_THREADS": "1", "MALLOC_TOP_PAD_": str(64 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}


class Pending(typing.Protocol):
    def result(self) -> Any: ...


type Task[R] = tuple[Callable[[Any], R], Any]
Submit = Callable[[Callable[[Any], Any], Any], Pending]
Progress = Callable[[str, float | None], None]
"""Hears what is being done and, where that is known, the share of it that is done."""


def silent(*heard: object) -> None:
    """Ignore progress or a message."""


class Runner:
    """Runs stages in this thread and blocks on all cores. polars and numpy release the GIL, so threads do."""

    workers = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 16)

    def __init__(self, progress: Progress = silent, say: Callable[[str], None] = silent) -> None:
        """`say` hears what should not wait for the summary."""
        self.progress, self.say = progress, say
        self._stage, self._bytes, self._done = "", 0, 0

    def stage[R](self, name: str, work: Callable[[], R]) -> R:
        """Run one stage. It may be run again after a fault."""
        self._stage = name
        self._advance(0)
        return work()

    @contextmanager
    def pool(self, processes: bool = False) -> Iterator[Submit]:
        """Yield a function that starts `work(block)`. No block is still running on the way out."""
        if processes and self.workers > 1:
            with process_pool(self.workers, _FOR_BLOCKS) as apart:
                yield apart.submit
            return
        executor = ThreadPoolExecutor(self.workers)
        try:
            yield executor.submit
        finally:
            executor.shutdown(cancel_futures=True)

    def expect(self, size: int) -> None:
        """Count progress against so many bytes of input."""
        self._bytes = size

    def map[T, R](self, work: Callable[[T], R], blocks: Iterable[T]) -> Generator[R]:
        return self.run_all((work, block) for block in blocks)

    def run_all[R](self, tasks: Iterable[Task[R]], processes: bool = False) -> Generator[R]:
        """Yield `work(block)` for each task, in order, with only a few blocks under way at a time.

        `processes` is for long work that holds the GIL. They take half a second to start.
        """
        started: deque[tuple[object, Pending]] = deque()
        with self.pool(processes) as submit:
            for work, block in tasks:
                started.append((block, submit(work, block)))
                if len(started) > 2 * self.workers:
                    yield self._finish(*started.popleft())
            while started:
                yield self._finish(*started.popleft())

    def _finish(self, block: object, pending: Pending) -> Any:
        result = pending.result()
        if isinstance(block, Span):
            self._advance(block.progress)
            if block.scratch:
                block.path.unlink()
        return result

    def _advance(self, size: int) -> None:
        self._done += size
        self.progress(self._stage, self._done / self._bytes if self._bytes else None)


def on_all_cores[T, R](work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return `work(item)` for each item, by threads. A single item needs none."""
    items = iter(items)
    first = list(islice(items, 2))
    return [*map(work, first)] if len(first) < 2 else [*Runner().map(work, chain(first, items))]


def process_pool(workers: int, env: dict[str, str]) -> Any:
    """Unlike Python's own, loky's processes do not run the user's script again. They leave Ctrl-C to their parent."""
    from loky import ProcessPoolExecutor

    deaf = signal.SIGINT, signal.SIG_IGN
    env = env | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}  # or it takes a large piece of work for a leak, and warns
    return ProcessPoolExecutor(workers, timeout=10, initializer=signal.signal, initargs=deaf, env=env)
