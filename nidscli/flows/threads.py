"""A thread that works ahead of its reader."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import repeat
from typing import TypeVar

from nidscli.tasks.runner import Tasks

Item = TypeVar("Item")


def made_ahead(items: Iterator[Item], ahead: int) -> Generator[Item, None, None]:
    """The same items, made by a thread while earlier ones are used. They must not wait on a pipe."""
    with (
        ThreadPoolExecutor(1) as thread,
        closing(Tasks(thread.submit, (ahead + 1) // 2).map(lambda _: next(items, None), repeat(None))) as made,
    ):
        while (item := next(made)) is not None:
            yield item
