"""How hard a flood hit, and by what means."""

import numpy as np

from nidscli.findings.facts.told import Told
from nidscli.findings.traffic import Traffic
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, SYN, TCP
from nidscli.text import amount, size, span

_HELD_MS, _TRICKLE = 10_000, 2  # a slow attack holds a connection so long, with no more packets a second than this
_LEAST_RATE = 10  # packets a second. A lower average is that of a few bursts, and says nothing of them
_MANY_OPEN, _MOST = 20, 0.8


def tell_flood(traffic: Traffic) -> Told:
    if not len(traffic) or not (length := traffic.length_ms):
        return Told()
    if slow := _held_open(traffic):
        return Told([slow], techniques=["T1499.002"])
    reasons, packets = [], traffic.total("src2dst_packets")
    if length >= 1000 and packets * 1000 >= _LEAST_RATE * length:
        rate, volume = packets * 1000 / length, size(traffic.total("src2dst_bytes") * 1000 / length)
        reasons.append(f"It averaged {amount(rate, 'packet')} and {volume} a second.")
    if ((traffic["protocol"] == TCP) & (traffic["src2dst_tcp_flags"] == SYN)).mean() >= _MOST:
        reasons.append("It is a SYN flood. That needs no reply, so its source addresses may be forged.")
    return Told(reasons)


def _held_open(traffic: Traffic) -> str | None:
    starts, ends, packets = traffic[FIRST_SEEN], traffic[LAST_SEEN], traffic["src2dst_packets"]
    slow = (ends - starts >= _HELD_MS) & (packets * 1000 <= _TRICKLE * (ends - starts)) & (traffic["protocol"] == TCP)
    slow &= (traffic["dst2src_packets"] > 0) & (traffic["src2dst_tcp_flags"] != SYN)
    if 2 * slow.sum() <= len(traffic):
        return None
    starts, ends = np.sort(starts[slow]), np.sort(ends[slow])
    if (most := int((np.arange(1, len(starts) + 1) - ends.searchsorted(starts)).max())) < _MANY_OPEN:
        return None
    typical = span(float(np.median((traffic[LAST_SEEN] - traffic[FIRST_SEEN])[slow])))
    return f"It held up to {most:,} connections open at once, typically for {typical}, and sent very little on them."
