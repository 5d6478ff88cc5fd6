"""The vocabulary in which simulated traffic is written: hosts, schedules and conversations."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field
from typing import TypeVar

import numpy as np

from nidscli.flows.addresses import IPV4_MAPPED, unique_hosts
from nidscli.flows.table import (
    ACTIVE_TIMEOUT_MS,
    BENIGN,
    DIRECTIONS,
    FIRST_SEEN,
    ICMP,
    LAST_SEEN,
    MISSING,
    SYN,
    TCP,
    FlowTable,
)
from nidscli.training.simulator import conversation as tally
from nidscli.training.simulator.conversation import ACT_FIELDS, ANSWERED, CLOSED, MIDSTREAM, SETTINGS, play

Values = float | np.ndarray  # one for all flows, or one for each
Choice = TypeVar("Choice")
SECOND, MINUTE, HOUR = 1_000, 60_000, 3_600_000
_MOST_ACTS = 4
EPOCH_MS = 1_700_000_000_000


@dataclass(frozen=True)
class Act:
    """Rounds of a message and its answer, in bytes of payload. Spread and jitter are deviations of a logarithm."""

    rounds: Values
    up: Values
    down: Values
    spread: Values = 0.0
    pause: Values = 0.0  # before each round, in ms
    jitter: Values = 0.5


@dataclass(frozen=True)
class Said:
    """Events of one type. A flow has all of `rows` or, if `each` is given, so many of them, taken in turn."""

    event_type: str
    rows: Sequence[dict[str, object]]
    each: Values | None = None


@dataclass(frozen=True)
class Payload:
    """What the flows of one call to `talk` carry."""

    service: str | None
    said: Sequence[Said] = ()
    name: Callable[["Stage"], str | None] | None = None  # makes up a server's name, which the client looks up
    claimed: Sequence[str | None] = ()  # the names that the client gives in place of that, taken in turn
    handshake: Sequence[float] = ()  # sizes of messages in place of the first act; negative from the server
    server_first: bool = False
    first_bytes: dict[str, object] = field(default_factory=dict)  # of an unknown protocol


@dataclass(frozen=True)
class FlowGroup:
    """The flows of one call to `talk`."""

    columns: dict[str, np.ndarray]
    settings: np.ndarray
    script: np.ndarray
    label: str
    says: "Speaker | None"

    def __len__(self) -> int:
        return len(self.settings)

    @property
    def port(self) -> int:
        return int(self.columns["dst_port"][0])

    @property
    def is_inside(self) -> bool:
        return int(self.columns["dst_ip"][0]) >> 24 in (10, 192)

    @property
    def rounds(self) -> np.ndarray:
        """Of each flow's last act."""
        played = np.flatnonzero(self.script[:, :, 0].any(axis=0))
        return self.script[:, played[-1] if len(played) else 0, 0]


Speaker = Callable[["Stage", FlowGroup], Payload]


class Stage:
    """One made-up network. Hosts are IPv4 addresses as numbers; `host` is the one that the story is about."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self._lan = self.pick(
            (10 << 24) + (self.whole(1, 9999) << 8), (192 << 24) + (168 << 16) + (self.whole(1, 200) << 8)
        )
        self.host, self.resolver = self.inside(2)
        self._header = self.pick(40, 52)
        self._segment = self.pick(1460, 1460, 1448, 1380, self.between(3000, 30_000))  # the last: offloaded
        self._acking = rng.uniform(0.1, 1)
        self._rtt = self.between(0.1, 4), self.between(6, 250)
        self.parts: list[FlowGroup] = []

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *choices: Choice) -> Choice:
        return choices[self.rng.integers(len(choices))]

    def between(self, low: float, high: float) -> float:
        """Uniform in the logarithm."""
        return float(low * (high / low) ** self.rng.random())

    def whole(self, low: int, high: int) -> int:
        return int(self.between(low, high + 1))

    def around(self, typical: Values, spread: float, count: int) -> np.ndarray:
        return typical * np.exp(spread * self.rng.standard_normal(count))

    def some(self, share: float, count: int) -> np.ndarray:
        return self.rng.random(count) < share

    def inside(self, count: int) -> np.ndarray:
        """Distinct neighbours, mostly in the stage's own /24."""
        place = self.rng.choice(max(250, count), count, replace=False)
        return self._lan + (self.chance(0.3) + place // 250 << 8) + 2 + place % 250

    def outside(self, count: int) -> np.ndarray:
        return (self.rng.integers(11, 100, count) << 24) + self.rng.integers(1, (1 << 24) - 1, count)

    def peer(self, outside: float) -> int:
        """One other host, which is on the internet with this probability."""
        return int(self.outside(1)[0] if self.chance(outside) else self.inside(1)[0])

    def popular(self, choices: np.ndarray, count: int) -> np.ndarray:
        """Draws in which the first choices come up most."""
        return choices[(len(choices) ** self.rng.random(count) - 0.5).round().astype(int).clip(0, len(choices) - 1)]

    def every(self, gap: float, count: int, jitter: float = 0.0) -> np.ndarray:
        return np.cumsum(gap * (1 + jitter * self.rng.uniform(-1, 1, count)))

    def at_random(self, gap: float, count: int, burstiness: float = 1.0) -> np.ndarray:
        return np.cumsum(self.around(gap, burstiness, count))

    def tls(self, count: int = 1) -> Act:
        """A handshake, with or without a certificate chain."""
        up, down = self.around(self.between(150, 600), 0.3 * (count > 1), count), self.between(600, 3000)
        return Act(2, up, self.around(down, 0.6 * (count > 1), count))

    def ssh(self) -> Act:
        """A handshake. Its size tells the library, and so is drawn alike for jobs and for guessers."""
        return Act(5, self.between(150, 800), self.between(280, 700), 0.02)

    def talk(
        self,
        start: Values,
        client: Values,
        server: Values,
        port: Values,
        *acts: Act,
        label: str = BENIGN,
        protocol: int = TCP,
        opening: Values = ANSWERED,
        closing: Values = CLOSED,
        linger: Values = 0.0,
        client_port: Values | None = None,
        probe_flags: int = SYN,
        options: int | None = None,
        tries: Values = 3,
        icmp_type: int = 8,
        says: Speaker | None = None,
    ) -> None:
        """Add one flow for each element of the arrays given. Without `says`, they carry what is usual on their port."""
        count = np.broadcast(start, client, server, port).size
        local = np.abs(np.asarray(client) - server) < 1 << 16
        values = {
            "tcp": protocol == TCP,
            "opening": opening,
            "closing": closing,
            "probe_flags": probe_flags,
            "tries": tries,
            "header": self._header if protocol == TCP else 28,
            "options": (12 if self._header == 40 else 20) if options is None else options,
            "segment": self._segment if protocol == TCP else 1472,
            "rtt": self.around(np.where(local, *self._rtt), 0.3, count),
            "acking": self._acking,
            "linger": linger,
        }
        settings, script = np.empty((count, len(SETTINGS))), np.zeros((count, _MOST_ACTS, len(ACT_FIELDS)))
        for index, name in enumerate(SETTINGS):
            settings[:, index] = values[name]
        for number, act in enumerate(acts):
            for index, name in enumerate(ACT_FIELDS):
                script[:, number, index] = getattr(act, name)
        if client_port is None:
            client_port = 32768 + (self.rng.integers(28000) + np.arange(count)) % 32000
        ends = {
            "src_ip": client,
            "dst_ip": server,
            "src_port": 0 if protocol == ICMP else client_port,
            "dst_port": port,
            "protocol": protocol,
            "icmp_type": icmp_type if protocol == ICMP else MISSING,
            FIRST_SEEN: EPOCH_MS + np.asarray(start),
        }
        columns = {name: np.full(count, value, np.int64) for name, value in ends.items()}
        self.parts.append(FlowGroup(columns, settings, script, label, says))

    def hold(
        self,
        duration: float,
        client: int,
        server: int,
        port: int,
        beat: Act,
        *opening: Act,
        label: str = BENIGN,
        protocol: int = TCP,
        says: Speaker | None = None,
    ) -> None:
        """One long connection that repeats `beat`, cut into flows by the active timeout."""
        start = np.arange(0, duration, ACTIVE_TIMEOUT_MS)
        rounds = np.maximum(np.minimum(duration - start, ACTIVE_TIMEOUT_MS) / (beat.pause + 1), 2)
        begins = (start == 0) & self.chance(0.7)
        self.talk(
            start,
            client,
            server,
            port,
            *(Act(act.rounds * begins, *astuple(act)[1:]) for act in opening),
            Act(rounds * beat.rounds, *astuple(beat)[1:]),
            label=label,
            protocol=protocol,
            opening=np.where(begins, ANSWERED, MIDSTREAM),
            closing=(start == start[-1]) * self.pick(tally.LEFT_OPEN, tally.LEFT_OPEN, CLOSED, tally.RESET),
            client_port=self.whole(32768, 65000),
            says=says,
        )

    def table(self) -> FlowTable:
        return self.played()[0]

    def played(self) -> tuple[FlowTable, np.ndarray]:
        """The flows in time order, and each one's place among those of all `parts`."""
        parts = self.parts
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        labels = np.concatenate([np.full(len(part), part.label, object) for part in parts])
        settings, script = np.concatenate([p.settings for p in parts]), np.concatenate([p.script for p in parts])
        tallies, durations = play(settings, script, int(self.rng.integers(1 << 31)))
        addresses = np.concatenate([columns["src_ip"], columns["dst_ip"]]).astype(np.uint64) | np.uint64(IPV4_MAPPED)
        hosts, numbers = unique_hosts(np.column_stack([np.zeros_like(addresses), addresses]))
        columns["src_ip"], columns["dst_ip"] = np.split(numbers, 2)
        columns[LAST_SEEN] = columns[FIRST_SEEN] + np.minimum(durations, ACTIVE_TIMEOUT_MS)
        for side, direction in enumerate(DIRECTIONS):
            columns |= {f"{direction}_{name}": value for name, value in _statistics(tallies[:, side].T).items()}
        table = FlowTable(columns={}, hosts=hosts, labels=labels).with_columns(**columns)
        order = table.time_order()
        order = order[((table["src2dst_packets"] > 0) & (table["src_ip"] != table["dst_ip"]))[order]]
        return table.take(order), order


def _statistics(side: Sequence[np.ndarray] | np.ndarray) -> dict[str, np.ndarray]:
    def deviation(count: np.ndarray, total: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(squares - total**2 / np.maximum(count, 1), 0) / np.maximum(count - 1, 1))

    return {
        "packets": side[tally.PACKETS],
        "bytes": side[tally.BYTES],
        "tcp_flags": side[tally.FLAGS],
        "min_ps": side[tally.SMALLEST],
        "max_ps": side[tally.LARGEST],
        "stddev_ps": deviation(side[tally.PACKETS], side[tally.BYTES], side[tally.SQUARES]),
        "max_piat_ms": side[tally.LONGEST_GAP],
        "stddev_piat_ms": deviation(side[tally.PACKETS] - 1, side[tally.GAPS], side[tally.GAP_SQUARES]),
        "psh_packets": side[tally.PUSHES],
    }
