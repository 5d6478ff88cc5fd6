"""The one interface of all readers, and the list of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar, cast

import pyarrow as pa

from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.streams import Source
from nidscli.flows.table import FlowTable
from nidscli.progress import Progress
from nidscli.protocols.events import Events
from nidscli.tasks.spill import Spill

if TYPE_CHECKING:
    from nidscli.flows.lots import Lots
    from nidscli.flows.records import Records
    from nidscli.protocols.logs.registry import Dialect

# The folders whose entry.py is a Reader, in the order in which they are asked and run.
# `tables` stays last: with --column-map it takes what no reader knows.
READERS = ("captures", "netflow", "tables")

Input = tuple[InputAccount, Source]


class LogRows(NamedTuple):
    dialect: "Dialect"
    kind: str
    rows: pa.Table


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """Part of what a reader found, in any order. The chunks of an input that fails later are dropped."""

    account: InputAccount | None = None  # whose it is; None if several inputs made it together
    flows: FlowTable | None = None  # metered from packets, and so final. The reader counts them in the accounts
    records: "Records | None" = None  # as an exporter or a log gives them; joined with those of all other inputs
    lots: "Lots | None" = None  # of packets
    captures: Sequence[InputAccount] = ()  # those that gave the packets, in the order in which they number them
    events: Events = field(default_factory=dict)
    log_rows: LogRows | None = None  # of a protocol log, which become events once all are read; see log_events.py


class Shared(Protocol):
    """State that several inputs or readers add to, such as NetFlow's templates."""

    def chunks(self) -> Iterator[Chunk]:
        """What it still holds once every reader has run."""


State = TypeVar("State", bound=Shared)


@dataclass
class Run:
    """One task's reading of its inputs."""

    options: ReadOptions
    progress: Progress
    captures: list[Source] = field(default_factory=list)  # the inputs that were read as packets, for a second pass
    states: dict[Callable[[Spill], Shared], Shared] = field(default_factory=dict)

    def shared(self, kind: Callable[[Spill], State]) -> State:
        """This run's one instance of `kind`."""
        if kind not in self.states:
            self.states[kind] = kind(self.options.tasks.spill)
        return cast(State, self.states[kind])


class Reader(Protocol):
    """A module. It imports little until `read` is called, since it is asked about the inputs of later readers too."""

    __name__: str
    FORMATS: tuple[str, ...]  # its values of --input-format
    CARRIES: tuple[str, ...]  # other readers' formats that its files can hold, as a capture can hold NetFlow
    APART: tuple[str, ...]  # the formats whose files can be read each by itself. The others all go to one task

    def detect(self, head: bytes) -> str | None:
        """The format's name, if a file that begins so is this reader's."""

    def read(self, inputs: Sequence[Input], run: Run) -> Iterator[Chunk]:
        """Read all its inputs and fill their accounts, whose `format` is what was detected or forced.

        An input that cannot be read fails its account, and the others go on.
        """


def readers() -> Iterator[Reader]:
    """Each is imported only when those before it have declined, since a small scan has no time for the others."""
    for folder in READERS:
        yield cast(Reader, import_module(f"nidscli.flows.{folder}.entry"))
