"""Plays a scripted conversation packet by packet, and counts it as the meter would."""

import numpy as np

from nidscli.compiled import kernel
from nidscli.flows.table import ACK, FIN, PSH, RST, SYN

# How a conversation opens. For all but TCP, only ANSWERED and IGNORED differ.
ANSWERED, IGNORED, REFUSED, HALF_OPEN, MIDSTREAM, ACKNOWLEDGED = range(6)
LEFT_OPEN, CLOSED, RESET = range(3)  # and how it ends
SETTINGS = (
    "tcp",
    "opening",
    "closing",
    "probe_flags",
    "tries",
    "header",
    "options",
    "segment",
    "rtt",
    "acking",
    "linger",
)
ACT_FIELDS = ("rounds", "up", "down", "spread", "pause", "jitter")
# The tally of one direction.
PACKETS, BYTES, SQUARES, SMALLEST, LARGEST, CLOCK, GAPS, GAP_SQUARES, LONGEST_GAP, PUSHES, FLAGS = range(11)
_MOST_ROUNDS = 120  # longer acts repeat these


@kernel
def _send(side: np.ndarray, now: float, size: float, flags: int, count: float, repeats: float) -> None:
    """`count` packets back to back, as if that happened `repeats` times."""
    if count <= 0:
        return
    if side[PACKETS]:
        gap = np.floor(now) - np.floor(side[CLOCK])
        side[GAPS] += gap * repeats
        side[GAP_SQUARES] += gap * gap * repeats
        side[LONGEST_GAP] = max(side[LONGEST_GAP], gap)
    size, count = np.floor(size), count * repeats
    side[SMALLEST] = min(side[SMALLEST], size) if side[PACKETS] else size
    side[LARGEST] = max(side[LARGEST], size)
    side[PACKETS] += count
    side[BYTES] += size * count
    side[SQUARES] += size * size * count
    side[PUSHES] += count * (flags & PSH != 0)
    side[FLAGS] = int(side[FLAGS]) | flags
    side[CLOCK] = now


@kernel
def play(settings: np.ndarray, acts: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """[flows, SETTINGS] and [flows, acts, ACT_FIELDS] -> each flow's two tallies, and its duration in ms."""
    np.random.seed(seed)
    tallies, durations = np.zeros((len(settings), 2, FLAGS + 1)), np.zeros(len(settings))
    for flow in range(len(settings)):
        tcp, opening, closing, probe_flags, tries, header, options, segment, rtt, acking, linger = settings[flow]
        client, server = tallies[flow, 0], tallies[flow, 1]
        now = repeated_time = 0.0
        if tcp and opening != MIDSTREAM:
            for attempt in range(int(tries) if opening == IGNORED else 1):
                now = 1000.0 * (2**attempt - 1)
                _send(client, now, 40 + options, int(probe_flags), 1.0, 1.0)
            if opening == REFUSED:
                _send(server, now + rtt, 40.0, RST | ACK, 1.0, 1.0)
            elif opening == ACKNOWLEDGED:  # no opening at all, but a keep-alive
                _send(server, now + rtt, 40.0, ACK, 1.0, 1.0)
            elif opening != IGNORED:
                _send(server, now + rtt, 40 + options, SYN | ACK, 1.0, 1.0)
                _send(
                    client,
                    now + rtt,
                    40.0 if opening == HALF_OPEN else header,
                    RST if opening == HALF_OPEN else ACK,
                    1.0,
                    1.0,
                )
            if opening != IGNORED:
                now += rtt
            if opening != ANSWERED:
                durations[flow] = now
                continue
        for act in range(acts.shape[1]):
            rounds, up, down, spread, pause, jitter = acts[flow, act]
            repeats, began = max(np.ceil(rounds / _MOST_ROUNDS), 1.0), now
            for _ in range(int(rounds / repeats)):
                if client[PACKETS] + server[PACKETS]:
                    now += pause * np.exp(jitter * np.random.randn())
                for direction in range(2):
                    payload = down * (opening != IGNORED) if direction else up
                    if payload <= 0:
                        continue
                    payload = np.ceil(payload * np.exp(spread * np.random.randn()))
                    sender, receiver = tallies[flow, direction], tallies[flow, 1 - direction]
                    now += direction * rtt * (1 + 0.3 * np.random.rand())
                    full = (payload - 1) // segment
                    _send(sender, now, header + segment, ACK * int(tcp), full, repeats)
                    now += full * (0.01 + rtt / 60)
                    _send(sender, now, header + payload - full * segment, (PSH | ACK) * int(tcp), 1.0, repeats)
                    acks = full // 2 + (np.random.rand() < acking)
                    _send(receiver, now, header, ACK, acks * tcp, repeats)
            repeated_time += (repeats - 1) * (now - began)
        if tcp and closing != LEFT_OPEN:
            now += linger
            _send(
                client, now, header if closing == CLOSED else 40.0, (FIN if closing == CLOSED else RST) | ACK, 1.0, 1.0
            )
            if closing == CLOSED:
                now += rtt
                _send(server, now, header, FIN | ACK, 1.0, 1.0)
                _send(client, now, header, ACK, 1.0, 1.0)
        durations[flow] = now + repeated_time
    return tallies, durations
