"""The flows of one incident, and the figures that are told of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nidscli.features.booleans import is_set
from nidscli.features.extraction import Features
from nidscli.findings.grouping import Incident
from nidscli.flows.addresses import unpack_address
from nidscli.flows.table import (
    COLUMNS,
    FIRST_SEEN,
    ICMP,
    ICMPV6,
    LAST_SEEN,
    MISSING,
    TCP,
    UDP,
    FlowTable,
    missing_value,
)

SCTP = 132
PORT_PROTOCOLS = (TCP, UDP, SCTP)
PROTOCOL_NAMES = {ICMP: "icmp", TCP: "tcp", UDP: "udp", ICMPV6: "icmpv6", SCTP: "sctp"}


def protocol_name(protocol: int) -> str:
    return PROTOCOL_NAMES.get(protocol, f"protocol {protocol}")


def tally(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct known values and how often each occurs, commonest first."""
    distinct, counts = np.unique(values[values >= 0], return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return distinct[order], counts[order]


@dataclass(frozen=True)
class HostLoad:
    """How many flows of the whole input each host opened and received."""

    opened: np.ndarray
    received: np.ndarray

    @classmethod
    def of(cls, table: FlowTable) -> "HostLoad":
        return cls(*(np.bincount(table[end] + 1, minlength=len(table.hosts) + 1)[1:] for end in ("src_ip", "dst_ip")))


class Traffic:
    """Columns are gathered when asked for and not kept, since an incident may hold a million flows."""

    def __init__(self, incident: Incident, features: Features, load: HostLoad) -> None:
        self.incident, self.features, self.load = incident, features, load
        self.rows, self.table = incident.rows, features.table
        self.sources, self.source_flows = tally(incident.sources)
        self.targets, self.target_flows = tally(incident.targets)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.table:
            return self.table[name][self.rows]
        dtype = np.dtype(COLUMNS[name])
        return np.full(len(self), missing_value(dtype), dtype)

    def share(self, fact: str) -> float:
        return float(is_set(self._facts, fact).mean())

    def total(self, *names: str) -> int:
        return sum(int(self[name].clip(0).sum()) for name in names)

    def addresses(self, hosts: np.ndarray) -> list[str]:
        return [str(unpack_address(host)) for host in self.table.hosts[hosts]]

    @cached_property
    def _facts(self) -> np.ndarray:
        return self.features.booleans[:, self.rows]

    @cached_property
    def period(self) -> tuple[int, int]:
        """The first and last time in milliseconds, or MISSING."""
        starts = self[FIRST_SEEN]
        if not len(starts := starts[starts != MISSING]):
            return MISSING, MISSING
        return int(starts.min()), int(max(starts.max(), self[LAST_SEEN].max()))

    @property
    def length_ms(self) -> int | None:
        return None if self.period[0] == MISSING else self.period[1] - self.period[0]

    @cached_property
    def services(self) -> tuple[np.ndarray, np.ndarray]:
        """`tally` of protocol << 16 | port: the target's port, or for reflection the reflectors'."""
        port = self["src_port" if self.incident.reflected else "dst_port"].clip(0)
        return tally(self["protocol"].astype(np.int32) << 16 | port)

    @property
    def main_service(self) -> tuple[int, int] | None:
        """The protocol and port of most of the flows, if there is one."""
        services, counts = self.services
        return divmod(int(services[0]), 1 << 16) if len(services) and 2 * counts[0] > len(self) else None

    @property
    def port_count(self) -> int:
        return int(np.count_nonzero(self.services[0] & 0xFFFF))
