"""Look-ups of an attacker's names. Manifests label them benign or unknown, but they belong to the attack."""

import numpy as np

from nidscli.features.orientation import began_at_server
from nidscli.flows.addresses import host_texts
from nidscli.flows.events import flow_rows
from nidscli.flows.table import FlowTable
from nidscli.protocols.events import Events


def attack_lookups(table: FlowTable, events: Events, attack: np.ndarray) -> np.ndarray:
    """A mask of the flows outside the mask `attack` that ask for a name of one of the attack's servers."""
    lookups = np.zeros(len(table), bool)
    if "dns" not in events or not attack.any():
        return lookups
    flows = table.take(attack)
    servers = np.unique(np.where(began_at_server(flows), flows["src_ip"], flows["dst_ip"]))
    addresses = set(host_texts(table.hosts[servers[servers >= 0]]).to_pylist())
    queries, answers = [(query or "").lower() for query in events["dns"]["query"].to_pylist()], events["dns"]["answers"]
    names = {name.lower() for name in flows.text("server_name").to_pylist() if name}
    names |= {query for query, given in zip(queries, answers.to_pylist(), strict=True) if addresses & {*(given or ())}}
    asking = flow_rows(events["dns"])[[query in names for query in queries]]
    lookups[asking[asking >= 0]] = True
    return lookups & ~attack
