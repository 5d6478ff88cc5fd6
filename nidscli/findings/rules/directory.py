"""A domain's secrets and accounts, taken in bulk."""

from collections.abc import Iterator

import numpy as np

from nidscli.findings.facts.told import some
from nidscli.findings.incident import Statement
from nidscli.findings.rules.counting import (
    HOUR,
    MINUTE,
    calling,
    different,
    firsts,
    groups,
    hosts_text,
    most_within,
    near,
    occasions,
)
from nidscli.findings.rules.execution import is_by_machine, supporting_flows
from nidscli.store.events import EventSet
from nidscli.store.memory import Store
from nidscli.text import amount

SYNCHRONISATIONS = 6  # occasions, after which a host that replicates is taken for a synchronisation service
WEAK_TICKETS, TICKETS, BURST_MS = 3, 10, 2 * MINUTE
OPENED_ACCOUNTS, SWEPT_HOSTS, ROUTINE_SWEEPS = 5, 10, 3
_KERBEROS_PORT = 88
_REPLICATION_SERVICE = "^e3514235-4b06-11d1-ab04-00c04fc2dcd2/"  # under which controllers know each other
# The services of a computer's own account, whose password cannot be guessed.
_MACHINE_SERVICES = (
    r"^(krbtgt|kadmin|cifs|host|ldap|gc|dns|rpcss|termsrv|wsman|nfs|restrictedkrbhost|protectedstorage)/"
    rf"|{_REPLICATION_SERVICE}|\$(@|$)|^$"
)
# Users with a service, or without preauthentication. A logon or an address book asks for neither.
_CRACKABLE_ACCOUNTS = (
    r"^(?=.*(?<!!\()servicePrincipalName=\*\))(?=.*(805306368|=user\)|=person\)|!\(objectCategory=computer))"
    r"|(?<!!\()userAccountControl:1\.2\.840\.113556\.1\.4\.803:=4194304\)"
)


def foreign_replication(store: Store) -> Iterator[Statement]:
    for asked in groups(calling(store.events("rpc"), "drsuapi", "GetNCChanges"), "src_ip"):
        if occasions(asked, MINUTE) < SYNCHRONISATIONS and not _is_controller(store, asked):
            reason = (
                "It asked for the directory to be replicated, password hashes and all, and is no domain controller."
            )
            yield _statement("Directory replication", asked, reason, "T1003.006", supporting_flows(store, asked))


def _is_controller(store: Store, asked: EventSet) -> bool:
    host = store.host_ids(asked[:1].values("src_ip"))
    flows = store.flows_to(host)
    issues_tickets = (store.column("dst_port", flows) == _KERBEROS_PORT) & (store.column("dst2src_bytes", flows) > 200)
    served = calling(store.events("rpc", dst_ip=host), "drsuapi|netlogon", "")
    is_known = store.events("login", src_ip=host).matches("target", _REPLICATION_SERVICE)
    return bool(issues_tickets.any() or served or is_known.any() or is_by_machine(store, asked))


def ticket_bursts(store: Store) -> Iterator[Statement]:
    """A service's ticket is encrypted with its account's password, which can then be guessed offline."""
    tickets = store.events("login").where("request_type", ["TGS"])
    tickets = tickets[(tickets.numbers("success") == 1) & ~tickets.matches("target", _MACHINE_SERVICES)]
    searches = _searches_for_crackable_accounts(store)
    searchers = different(searches, "src_ip")
    for got in groups(tickets, "src_ip", least=1 if searchers else WEAK_TICKETS):
        [source], services = got[:1].values("src_ip"), firsts(got, "target")
        weak = services[services.matches("cipher", "rc4|des")]
        if source in searchers:
            its_searches = searches[np.array(searches.values("src_ip")) == source]
            burst = got[near(got, its_searches, BURST_MS)]
        else:
            burst = _varied_burst(weak, WEAK_TICKETS) or _varied_burst(services, TICKETS)
        if names := burst.tally("target"):
            reason = f"It got tickets for {amount(len(names), 'service account')} at once: {some(names)}."
            yield _statement("Harvest of service tickets", burst, reason, "T1558.003")


def _varied_burst(tickets: EventSet, least: int) -> EventSet:
    """A database monitor or a browser asks for many of one kind of service."""
    kinds = {target.lower().partition("/")[0] for target in tickets.tally("target")}
    return tickets if len(kinds) >= WEAK_TICKETS and most_within(tickets, BURST_MS) >= least else tickets[:0]


def directory_sweeps(store: Store) -> Iterator[Statement]:
    for sweep, reason, technique in _sweeps(store):
        if occasions(sweep, HOUR // 2) < ROUTINE_SWEEPS and not is_by_machine(store, sweep):
            yield _statement("Sweep of accounts", sweep, reason, technique, confidence=0.8)


def _sweeps(store: Store) -> Iterator[tuple[EventSet, str, str]]:
    for searches in groups(_searches_for_crackable_accounts(store), "src_ip"):
        yield (
            searches,
            "It searched the directory for the accounts whose passwords can be cracked offline.",
            "T1087.002",
        )
    calls = store.events("rpc")
    for walk in groups(calling(calls, "samr", "EnumerateUsers|QueryDisplay|OpenUser"), "src_ip", "dst_ip"):
        opened = walk[walk.matches("operation", "OpenUser")]
        if len(walk) > len(opened) and (most := most_within(opened, MINUTE)) >= OPENED_ACCOUNTS:
            yield walk, f"It listed the accounts, and opened {most:,} of them within a minute.", "T1087.002"
    for asked in groups(calling(calls, "srvsvc|wkssvc", "SessionEnum|UserEnum"), "src_ip", least=SWEPT_HOSTS):
        if (most := most_within(firsts(asked, "dst_ip"), HOUR)) >= SWEPT_HOSTS:
            yield asked, f"It asked {most:,} hosts within an hour who is logged on to them.", "T1018"


def _searches_for_crackable_accounts(store: Store) -> EventSet:
    searches = store.events("rpc").where("service", ["ldap"])
    return searches[searches.matches("detail", _CRACKABLE_ACCOUNTS)]


def _statement(
    what: str, events: EventSet, reason: str, technique: str, flows: np.ndarray | None = None, confidence: float = 0.9
) -> Statement:
    sources, targets = different(events, "src_ip"), different(events, "dst_ip")
    return Statement(
        attack_class="lateral",
        basis="protocol",
        title=f"{what} on {hosts_text(targets)} from {hosts_text(sources)}",
        reasons=(reason,),
        sources=sources,
        targets=targets,
        events=(events,),
        flows=np.zeros(0, np.int64) if flows is None else flows,
        techniques=(technique,),
        confidence=confidence,
    )
