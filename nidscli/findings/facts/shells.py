"""What a bare connection began with: a shell's prompt, a typed command or a program."""

from nidscli.findings.facts.told import Told, at_time, having
from nidscli.findings.traffic import Traffic, service_name
from nidscli.flows.table import FIRST_SEEN

# What the connection did, and the technique that this shows.
_OPENINGS = {
    "client_opens_as_shell": ("began with a shell's prompt from the caller, as a reverse shell does", "T1059"),
    "server_opens_as_shell": ("was answered by a shell's prompt", "T1059"),
    "opens_with_command": ("began with a shell command", "T1059"),
    "opens_with_program": ("began with a program, as when a loader fetches the rest of itself", "T1105"),
    "opens_describing_host": ("began with the caller's name or operating system", None),
}


def tell_openings(traffic: Traffic) -> Told:
    """The first connection of each kind."""
    told, store, seen = Told(), traffic.store, set()
    for flows, (deed, technique) in zip(having(traffic, _OPENINGS).T, _OPENINGS.values(), strict=True):
        if flows.any() and (key := (flows.argmax(), technique)) not in seen:  # a prompt and a command are one shell
            seen.add(key)
            first = store.flows(traffic.rows[flows][:1], ("dst_ip", "protocol", "dst_port", FIRST_SEEN))
            server = next(iter(traffic.addresses(first["dst_ip"][first["dst_ip"] >= 0])), "an unknown host")
            service = service_name(int(first["protocol"][0]), max(int(first["dst_port"][0]), 0))
            when = at_time(traffic, int(first[FIRST_SEEN][0]))
            told.reasons.append(f"A connection to {server} ({service}){when} {deed}.")
            told.techniques += [technique] if technique else []
    return told
