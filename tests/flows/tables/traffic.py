"""Made-up conversations, and the plain ways to write rows."""

import json
import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

START_MS = 1_700_000_000_000  # 2023-11-14 22:13:20 UTC
CLOSED = 27  # SYN, ACK, PSH and FIN


@dataclass(frozen=True)
class Flow:
    """A TCP connection that was opened, used and closed. Bytes are IP bytes."""

    src: str = "10.0.0.1"
    sport: int = 50000
    dst: str = "192.0.2.7"
    dport: int = 443
    start: int = START_MS + 123
    duration: int = 1500
    packets: tuple = (6, 4)
    bytes: tuple = (900, 2400)

    @property
    def end(self):
        return self.start + self.duration

    @property
    def answered(self):
        return self.packets[1] > 0

    def frames(self, side):
        return self.bytes[side] + 14 * self.packets[side]

    def payload(self, side):
        return self.bytes[side] - 40 * self.packets[side]


def some_flows(count, seed=0):
    rng = random.Random(seed)
    return [
        Flow(
            src=f"10.0.{rng.randrange(8)}.{rng.randrange(1, 255)}",
            sport=1024 + number % 60000,
            dst=f"198.18.{rng.randrange(64)}.{rng.randrange(1, 255)}",
            dport=rng.choice((22, 80, 443, 445)),
            start=START_MS + number * 7,
            duration=rng.randrange(1, 60000),
            packets=(sent := rng.randrange(4, 60), received := rng.randrange(4, 60)),
            bytes=(sent * rng.randrange(70, 400), received * rng.randrange(70, 1500)),
        )
        for number in range(count)
    ]


def stamp(milliseconds, form="%Y-%m-%d %H:%M:%S.%f"):
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=milliseconds)).strftime(form)


def delimited(rows, separator=",", header=True):
    lines = [list(rows[0])] * header + [list(row.values()) for row in rows]
    return "".join(separator.join(map(str, line)) + "\n" for line in lines)


def json_lines(rows):
    return "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)


def one_way(flows):
    """Each direction as (flow, side, src, sport, dst, dport)."""
    for flow in flows:
        yield flow, 0, flow.src, flow.sport, flow.dst, flow.dport
        if flow.answered:
            yield flow, 1, flow.dst, flow.dport, flow.src, flow.sport


def iso(milliseconds):
    return stamp(milliseconds, "%Y-%m-%dT%H:%M:%S.%fZ")


def probes(count):
    """A scan of as many ports, none of which answers."""
    return [
        Flow("203.0.113.9", 41000, "10.0.0.20", 1 + port, START_MS + 10 * port, 0, (1, 0), (44, 0))
        for port in range(count)
    ]
