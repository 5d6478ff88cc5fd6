"""Other processes or machines that read files for us."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Task(Protocol):
    def result(self) -> Any: ...

    def cancel(self) -> object: ...


@dataclass(frozen=True)
class Workers:
    submit: Callable[[Callable[[Any], Any], Any], Task]  # as an Executor's; workers see the files under our paths
    ahead: int  # how many files are in hand at once, which bounds the memory that their results take

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        """The results in order. Closing the generator cancels the work that has not begun."""
        futures: deque[Task] = deque()
        try:
            for item in items:
                futures.append(self.submit(function, item))
                if len(futures) >= self.ahead:
                    yield futures.popleft().result()
            while futures:
                yield futures.popleft().result()
        finally:
            for future in futures:
                future.cancel()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def made_ahead(items: Iterator[Item], ahead: int) -> Generator[Item, None, None]:
    """The same items, made by a thread while earlier ones are used. They must not wait on a pipe."""
    with (
        ThreadPoolExecutor(1) as thread,
        closing(Workers(thread.submit, ahead).map(lambda _: next(items, None), repeat(None))) as made,
    ):
        while (item := next(made)) is not None:
            yield item
