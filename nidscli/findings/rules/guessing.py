"""Many logins that are refused. One wrong password, however often a client sends it, is no guessing."""

from collections.abc import Iterator
from ipaddress import ip_address

import numpy as np

from nidscli.findings.facts.logins import same_account
from nidscli.findings.incident import Statement
from nidscli.findings.rules.counting import (
    MINUTE,
    different,
    firsts,
    groups,
    hosts_text,
    most_within,
    numbered,
)
from nidscli.flows.addresses import PRIVATE_NETWORKS
from nidscli.flows.table import MISSING
from nidscli.store.events import EventSet
from nidscli.store.memory import Store
from nidscli.text import amount

# The least that one source must be refused on one service.
ACCOUNTS, PASSWORDS, SERVERS = 6, 8, 10
RAPID = 50, 5 * MINUTE  # of one account, where its passwords cannot be told apart
RAPID_UNNAMED = 12, 10 * MINUTE  # where not even the accounts can; a job that runs each minute stays below
OUTSIDE_SOURCES, OUTSIDE_REFUSALS = 10, 30  # of one server, where no source stands out
DESKTOP_ATTEMPTS = 12
_MOSTLY = 2 / 3  # a gateway or a terminal server passes on many mistakes, but more successes
_SHORT_DESKTOP_BYTES, _DESKTOP_LOGIN_BYTES = 12_000, 1000  # too few for a screen; enough from the client for a login
# A refusal for one of these reasons says nothing about the password.
_NO_WRONG_GUESS = "SKEW|TIME_DIFF|ETYPE|EXP|MUST_CHANGE|S_PRINCIPAL|BADOPTION|GENERIC|NO_LOGON_SERVERS|AuthRequired"


def password_guessing(store: Store) -> Iterator[Statement]:
    logins = _attempts(store.events("login"))
    refusing = np.bincount((sources := numbered(logins, "src_ip")) + 1, logins.numbers("success") == 0)[sources + 1]
    guessers = set()
    for tried in groups(logins[refusing >= ACCOUNTS], "src_ip", "service", least=ACCOUNTS):
        if (reason := _why_guessing(tried)) is not None:
            guessers.add(tried[:1].values("src_ip")[0])
            yield _statement(tried, reason)
    for refused in groups(logins[logins.numbers("success") == 0], "dst_ip", "service", least=OUTSIDE_REFUSALS):
        near = store.events("login", dst_ip=store.host_ids(refused[:1].values("dst_ip")))
        known = guessers.union(different(near[near.numbers("success") == 1], "src_ip"))
        strangers = {source for source in different(refused, "src_ip") if source not in known and _is_outside(source)}
        refused = refused[np.array([source in strangers for source in refused.values("src_ip")])]
        if len(strangers) >= OUTSIDE_SOURCES and len(refused) >= OUTSIDE_REFUSALS:
            yield _statement(refused, f"{len(strangers):,} outside hosts were each refused, and none was ever let in.")


def _attempts(logins: EventSet) -> EventSet:
    """The logins with a verdict on a password, but for those of machines and of nobody."""
    logins = logins[(logins.numbers("success") != MISSING) & ~logins.matches("request_type", "TGS|AP")]
    is_nobody = logins.matches("user", r"^$|\$$") & (numbered(logins, "user") != MISSING)
    logins = logins[~is_nobody & ~logins.matches("error_msg", _NO_WRONG_GUESS)]
    # An SSH client offers its keys one by one, and each but the right one is refused.
    flows, refused = logins.numbers("flow"), logins.numbers("success") == 0
    return logins[~(refused & (logins.numbers("inferred") == 1) & np.isin(flows, flows[~refused & (flows >= 0)]))]


def _why_guessing(tried: EventSet) -> str | None:
    """None if it is not; empty where the count of refusals and accounts, which every finding gives, says it all."""
    was_refused = tried.numbers("success") == 0
    refused, accepted = tried[was_refused], tried[~was_refused]
    if was_refused.mean() < _MOSTLY:
        return None
    wrong, right = _users(refused), _users(accepted)
    if len(wrong - right) >= max(ACCOUNTS, _MOSTLY * len(wrong | right)):
        return ""
    if (passwords := len(firsts(refused, "password_number"))) >= PASSWORDS:
        return f"It sent {passwords:,} different wrong passwords."
    if (servers := len(firsts(refused, "dst_ip"))) >= SERVERS:
        return f"It was refused by {servers:,} different servers."
    if passwords:
        return None
    least, reach_ms = RAPID if wrong else RAPID_UNNAMED
    for account in groups(refused, "user", least=least) if wrong else [refused]:
        # One that was let in before has had its password changed.
        before = accepted[accepted.numbers("time_ms") < account.numbers("time_ms").min()]
        if _users(account).isdisjoint(_users(before)) and most_within(account, reach_ms) >= least:
            return ""
    return None


def _users(logins: EventSet) -> set[str]:
    return set(map(same_account, logins.tally("user")))


def desktop_guessing(store: Store) -> Iterator[Statement]:
    """RDP's verdict is encrypted, but a connection that is let in carries a screen."""
    logins = store.events("login").where("service", ["rdp"])
    for tried in groups(logins[logins.numbers("flow") >= 0], "src_ip", least=ACCOUNTS):
        sent, received = (store.column(f"{way}_bytes", tried.numbers("flow")) for way in ("src2dst", "dst2src"))
        is_short = (sent + received < _SHORT_DESKTOP_BYTES) & (sent >= 0)
        short, logging_in = tried[is_short], int((is_short & (sent >= _DESKTOP_LOGIN_BYTES)).sum())
        widespread = len(short.tally("user")) >= ACCOUNTS or len(firsts(short, "dst_ip")) >= SERVERS
        if is_short.mean() >= 0.8 and logging_in >= (ACCOUNTS if widespread else DESKTOP_ATTEMPTS):
            yield _statement(
                tried, f"{amount(len(short), 'remote desktop connection')} ended before a screen was sent."
            )


def _statement(logins: EventSet, reason: str) -> Statement:
    sources, targets, [service] = (different(logins, name) for name in ("src_ip", "dst_ip", "service"))
    return Statement(
        attack_class="bruteforce",
        basis="protocol",
        title=f"Password guessing on {hosts_text(targets)} ({service}) from {hosts_text(sources)}",
        reasons=(reason,) if reason else (),
        sources=sources,
        targets=targets,
        events=(logins,),
    )


def _is_outside(address: str) -> bool:
    parsed = ip_address(address)
    return not any(parsed in network for network in PRIVATE_NETWORKS)
