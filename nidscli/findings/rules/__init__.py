"""What the protocols themselves state, without the model. docs/rules.md says what each rule leaves alone, and why."""

from nidscli.findings.incident import Detector
from nidscli.findings.rules.arp import forged_arp
from nidscli.findings.rules.dhcp import rival_dhcp
from nidscli.findings.rules.directory import directory_sweeps, foreign_replication, ticket_bursts
from nidscli.findings.rules.execution import remote_execution
from nidscli.findings.rules.guessing import desktop_guessing, password_guessing
from nidscli.findings.rules.names import forged_names
from nidscli.findings.rules.sweeps import arp_sweeps
from nidscli.store.events import EventSet
from nidscli.store.memory import Store

RULES: tuple[Detector, ...] = (
    password_guessing,
    desktop_guessing,
    forged_arp,
    forged_names,
    rival_dhcp,
    remote_execution,
    foreign_replication,
    ticket_bursts,
    directory_sweeps,
    arp_sweeps,
)


def read_by_rules(store: Store) -> list[EventSet]:
    """All that a rule may count. Of an input too large for memory, they may see only these, with their flows."""
    from nidscli.features.protocols.http import PROGRAMS

    local_replies, files = store.events("dns").where("service", ["llmnr", "nbns", "mdns"]), store.events("file")
    return [
        *map(store.events, ("login", "rpc", "smb", "address", "sender")),
        local_replies[local_replies.numbers("rcode") == 0],
        files[files.matches("service", "smb") | files.matches("kind", PROGRAMS)],
    ]
