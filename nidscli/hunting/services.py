"""What a flow's service is called: by its payload where that showed it, and else by its port."""

import numpy as np

from nidscli.findings.tallies import tally
from nidscli.findings.traffic import service_name
from nidscli.flows.table import MISSING
from nidscli.store.memory import Store


def _port_and_service_keys(store: Store, flows: np.ndarray) -> np.ndarray:
    protocol, port = (
        store.column("protocol", flows).astype(np.int64) + 1,
        np.maximum(store.column("dst_port", flows), 0),
    )
    return (protocol << 16 | port) << 16 | store.coded("service", flows)[1]


def services_of(store: Store, flows: np.ndarray, most: int) -> tuple[list[str], int]:
    """The commonest, such as `445/tcp smb` or `4444/tcp`, and how many ports there are."""
    names, keys = store.coded("service", flows[:0])[0], tally(_port_and_service_keys(store, flows))[0]
    ports = keys >> 16
    found = []
    for port in ports[np.sort(np.unique(ports, return_index=True)[1])][:most].tolist():
        protocol = (port >> 16) - 1
        shown = next(filter(None, (names[code] for code in (keys[ports == port] & 0xFFFF).tolist())), "")
        found.append(f"{'unknown' if protocol == MISSING else service_name(protocol, port & 0xFFFF)} {shown}".strip())
    return found, len(np.unique(ports))
