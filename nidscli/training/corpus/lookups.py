"""Look-ups of an attacker's names. Manifests label them benign or unknown, but they belong to the attack."""

import numpy as np

from nidscli.features.orientation import began_at_server
from nidscli.flows.addresses import host_texts
from nidscli.flows.labelled import LabelledCapture, is_attack


def attacker_lookups(capture: LabelledCapture) -> np.ndarray:
    """A mask of the flows outside the attack that ask for a name of one of the attack's servers."""
    table, lookups = capture.table, np.zeros(len(capture.table), bool)
    if "dns" not in capture.events or not (attack := is_attack(table)).any():
        return lookups
    flows = table.take(attack)
    servers = np.unique(np.where(began_at_server(flows), flows["src_ip"], flows["dst_ip"]))
    addresses = set(host_texts(table.hosts[servers[servers >= 0]]).to_pylist())
    dns = capture.events["dns"].select(["query", "answers", "flow"]).to_pydict()
    queries = [(query or "").lower() for query in dns["query"]]
    names = {name.lower() for name in flows.text("server_name").to_pylist() if name}
    names |= {query for query, answers in zip(queries, dns["answers"], strict=True) if addresses & {*(answers or ())}}
    lookups[[flow for flow, query in zip(dns["flow"], queries, strict=True) if query in names and flow >= 0]] = True
    return lookups & ~attack
