"""The names of RPC interfaces and their operations, from interfaces.txt."""

from functools import cache
from pathlib import Path
from typing import NamedTuple
from uuid import UUID


class Interface(NamedTuple):
    name: str | None
    operations: dict[int, str]

    def operation(self, number: int) -> str:
        return self.operations.get(number) or f"unknown-{number}"


UNBOUND = Interface(None, {})  # the capture missed the bind


def interface(uuid: bytes) -> Interface:
    """By its UUID in little-endian form."""
    return _known().get(uuid) or Interface(f"unknown-{UUID(bytes_le=uuid)}", {})


def usual_interface(pipe: str | None) -> Interface:
    return _known().get(pipe.lower(), UNBOUND) if pipe else UNBOUND


@cache
def _known() -> dict[bytes | str, Interface]:
    """By UUID, and by the name of a pipe."""
    known: dict[bytes | str, Interface] = {}
    for paragraph in Path(__file__).with_suffix(".txt").read_text().split("\n\n")[1:]:
        heading, _, body = paragraph.partition("\n")
        name, uuid, *pipes = heading.split()
        operations, number = {}, 0
        for word in body.split():
            if word.endswith(":"):
                number = int(word[:-1])
            else:
                operations[number], number = word, number + 1
        known |= dict.fromkeys([UUID(uuid).bytes_le, *pipes], Interface(name, operations))
    return known
