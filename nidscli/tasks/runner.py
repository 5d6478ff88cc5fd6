"""Running the same tasks one after another, on threads, or on a cluster's workers."""

import ctypes
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import pyarrow as pa

from nidscli.tasks.spill import NO_SPILL, Spill

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_AT_ONCE = 4  # on one machine, which bounds the memory. Further cores work inside the tasks
_MOST_THREADS = 16
_this_thread = threading.local()


class Task(Protocol):
    def result(self) -> Any: ...

    def cancel(self) -> object: ...


@dataclass(frozen=True)
class Tasks:
    """A task is a function that can be pickled and run twice. It gets and gives `Kept` items and small totals."""

    submit: Callable[[Callable[[Any], Any], Any], Task] | None = None  # as an Executor's; with None, the caller works
    threads: int = 1  # how many tasks run at once
    spill: Spill = NO_SPILL
    remote: bool = False  # they run in other processes, which see the files under our paths
    # Of a cluster: runs `function(tasks)` on a worker, which hands out those tasks in turn.
    delegate: Callable[[Callable[["Tasks"], Any]], Any] | None = None

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        """The results in order. Closing the generator cancels the work that has not begun."""
        if self.submit is None or (not self.remote and isinstance(items, Sized) and len(items) == 1):
            yield from map(function, items)
            return
        if self.spill.is_on_disk and not self.remote:
            return_free_memory()
        futures: deque[Task] = deque()
        task = partial(_with_cores, 1 if self.remote else max(free_cores() // self.threads, 1), function)
        try:
            for item in items:
                futures.append(self.submit(task, item))
                if len(futures) >= 2 * self.threads:
                    yield futures.popleft().result()
            while futures:
                yield futures.popleft().result()
        finally:
            for future in futures:
                future.cancel()


INLINE = Tasks()


@contextmanager
def local_tasks(spill: Spill | None = None, threads: int | None = None) -> Iterator[Tasks]:
    """What was kept can be read until the block ends."""
    threads = threads or min(usable_cores(), _MOST_AT_ONCE)
    with spill or Spill() as spill, _pool(threads) as pool:
        yield Tasks(pool.submit, threads, spill)


def side_by_side(
    function: Callable[[Item], Result], items: Sequence[Item], most: int | None = None
) -> Iterator[Result]:
    """`map` within one task, on the cores that the other tasks leave free."""
    if (threads := min(free_cores(), len(items), most or _MOST_THREADS)) < 2:
        yield from map(function, items)
        return
    with _pool(threads) as pool:
        yield from pool.map(partial(_with_cores, 1, function), items)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_cores() -> int:
    """The calling thread's share of them."""
    return getattr(_this_thread, "cores", None) or usable_cores()


def _with_cores(cores: int, function: Callable[[Item], Result], item: Item) -> Result:
    _this_thread.cores = cores
    return function(item)


def return_free_memory() -> None:
    """The allocators keep what an earlier step freed, for threads that may not need it again."""
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # only glibc has it
        trim(0)


@contextmanager
def _pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
