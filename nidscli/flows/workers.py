"""Other processes or machines that read files for us."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    executor: Executor  # its workers must see the files under the same paths
    ahead: int  # how many files are in hand at once, which bounds the memory that their results take

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        """The results in order. Closing the generator cancels the work that has not begun."""
        futures: deque[Future[Result]] = deque()
        try:
            for item in items:
                futures.append(self.executor.submit(function, item))
                if len(futures) >= self.ahead:
                    yield futures.popleft().result()
            while futures:
                yield futures.popleft().result()
        finally:
            for future in futures:
                future.cancel()


def made_ahead(items: Iterator[Item], ahead: int) -> Generator[Item, None, None]:
    """The same items, made by a thread while earlier ones are used. They must not wait on a pipe."""
    with ThreadPoolExecutor(1) as thread:
        yield from iter(Workers(thread, ahead).map(lambda _: next(items, None), repeat(None)).__next__, None)
