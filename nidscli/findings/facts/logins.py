"""Which accounts were tried, whether one was let in, and what it did next."""

import numpy as np

from nidscli.findings.facts.told import Told, at_time, first_of_each_value, some
from nidscli.findings.finding import EPOCH, MOST_LISTED, Login, moment
from nidscli.findings.grouping import rows_by_group
from nidscli.findings.traffic import Traffic
from nidscli.flows.table import FIRST_SEEN
from nidscli.store.events import EventSet
from nidscli.store.memory import Store
from nidscli.text import amount, shortened, size, span

_AMID_MS, _AFTER_MS = 10_000, 3_600_000  # how long after the last refusal a new account, or a tried one, counts
_NOBODY = ("anonymous", "anonymous logon", "guest", "ftp")
_SPRAYED_ACCOUNTS, _TRIES_AN_ACCOUNT = 5, 3
_MOST_TOLD = 3
_LARGER, _MORE_BYTES = 4, 2000  # than a refused connection gets
_NO_IDS = np.zeros(0, np.int64)


def same_account(user: str) -> str:
    """The same for Bob, CORP\\bob and bob@corp.example."""
    return user.rpartition("\\")[2].partition("@")[0].lower()


def is_person(user: str) -> bool:
    account = same_account(user)
    return bool(account) and not account.endswith("$") and account not in _NOBODY


def attempts(logins: EventSet) -> EventSet:
    """A request for a service's ticket is no login. Nor is the one without a proof that goes before a real one."""
    logins = logins[~logins.matches("request_type", "TGS")]
    return logins[~logins.matches("error_msg", "PREAUTH_REQUIRED")] or logins


def accounts(traffic: Traffic) -> list[str]:
    users = [*traffic.events("login").tally("user"), *traffic.events("smb").tally("user")]
    return list(filter(same_account, dict.fromkeys(users)))[:MOST_LISTED]


def own_logins(traffic: Traffic) -> list[Login]:
    """Those that succeeded in an attempt to break in."""
    if not traffic.kind.break_in or not (logins := traffic.events("login")):
        return []
    logins = attempts(logins)
    return _described(logins[logins.numbers("success") == 1])


def guessed_logins(traffic: Traffic) -> list[Login]:
    return _described(_right_guesses(traffic))


def _right_guesses(traffic: Traffic) -> EventSet:
    """A guesser's successes, in its flows or beside them, but for an account that it was using before it began."""
    logins = attempts(traffic.events("login"))
    if not (refused := logins[logins.numbers("success") == 0]):
        return refused
    tried, periods = set(), dict[tuple[str, str], list[int]]()
    for refusal in refused.records("src_ip", "service", "user", "time_ms"):
        tried.add((refusal["src_ip"], same_account(refusal["user"] or "")))
        periods.setdefault((refusal["src_ip"], refusal["service"]), [refusal["time_ms"]] * 2)[1] = refusal["time_ms"]
    near = attempts(traffic.store.events("login", src_ip=traffic.sources, dst_ip=traffic.targets))
    accepted, in_use, right = near[near.numbers("success") == 1], set(), []
    for place, login in enumerate(accepted.records("src_ip", "dst_ip", "service", "user", "time_ms")):
        who = (login["src_ip"], same_account(login["user"] or ""))
        if not (period := periods.get((login["src_ip"], login["service"]))) or None in period:
            continue
        user = (*who, None if login["user"] else login["dst_ip"])
        if (login["time_ms"] or 0) < period[0] - _AMID_MS:
            in_use.add(user)
        elif user not in in_use and (who in tried or is_person(login["user"] or "?")):
            right += [place] * (login["time_ms"] <= period[1] + (_AFTER_MS if who in tried else _AMID_MS))
    return accepted[np.array(right, np.int64)]


def _described(logins: EventSet) -> list[Login]:
    """The first of each account on each host."""
    firsts: dict[tuple[str, str], Login] = {}
    for login in logins.records("dst_ip", "src_ip", "user", "time_ms", "service", "inferred"):
        if (key := (login["dst_ip"], same_account(login["user"] or ""))) not in firsts and len(firsts) < MOST_LISTED:
            firsts[key] = Login(
                host=login["dst_ip"],
                user=login["user"] or None,
                time=None if login["time_ms"] is None else moment(login["time_ms"]),
                source=login["src_ip"],
                service=login["service"],
                inferred=bool(login["inferred"]),
            )
    return list(firsts.values())


def tell_logins(traffic: Traffic, successes: list[Login]) -> Told:
    if not (logins := attempts(traffic.events("login"))):
        hidden = "The input does not show the logins, so neither the accounts nor the outcome are known."
        return Told([hidden, *_longer_sessions(traffic)] if traffic.kind.tries_logins else [])
    if traffic.kind.tries_logins:
        return _tell_guessing(traffic, logins, successes)
    reasons = [f"{_success(traffic, login)}." for login in successes if login.user][:_MOST_TOLD]
    if not reasons and (users := list(filter(same_account, logins.tally("user")))):
        verb = (
            "was refused as" if (logins.numbers("success") == 0).all() else f"used the account{'s' * (len(users) > 1)}"
        )
        reasons.append(f"It {verb} {some(users)}.")
    elif not reasons and (tickets := logins.where("service", ["kerberos"]).tally("target")):
        reasons.append(f"It showed a Kerberos ticket for {some(tickets)}, in which the account's name is encrypted.")
    return Told(reasons, [first_of_each_value(logins, "user")[:1]])


def _tell_guessing(traffic: Traffic, logins: EventSet, successes: list[Login]) -> Told:
    outcome, users = logins.numbers("success"), logins.tally("user")
    refused, unknown = int((outcome == 0).sum()), int((outcome < 0).sum())
    inferred = (logins.numbers("inferred") == 1).mean() > 0.5
    leading, reasons = [], []
    for login in successes[:_MOST_TOLD]:
        leading.append(f"A guess {'seems to have ' * login.inferred}worked. {_success(traffic, login)}.")
        leading += _next_steps(traffic, login)
    if (untold := len(right := _right_guesses(traffic)) - len(successes[:_MOST_TOLD])) > 0 and successes:
        last = at_time(traffic, right.values("time_ms")[-1])
        worked = "probably succeeded" if inferred else "succeeded"
        leading.append(f"{amount(untold, 'more login')} {worked}{', the last' * bool(last and untold > 1)}{last}.")
    if inferred:
        count = f"Judging by the sizes of the encrypted messages, {amount(refused, 'login')} failed"
    elif refused:
        count = f"{amount(refused, 'login')} {'was' if refused == 1 else 'were'} refused"
    else:
        count = f"It tried {amount(len(logins), 'login')}"
    whose = f"{len(users):,} accounts:" if len(users) > 1 else "the account"
    reasons.append(f"{count}, for {whose} {some(users, 5, 40)}." if users else f"{count}.")
    none_seen = not successes and not (outcome == 1).any()
    if unknown == len(logins):
        reasons += ["The input does not show whether any of them succeeded.", *_longer_sessions(traffic)]
    elif unknown:
        hidden = f"The input lacks the outcome of {amount(unknown, 'more login')}."
        reasons.append("No login was seen to succeed. " * none_seen + hidden)
    elif none_seen:
        reasons.append("No login seems to have succeeded." if inferred else "No login succeeded.")
    sprayed = len(users) >= _SPRAYED_ACCOUNTS and len(logins) <= _TRIES_AN_ACCOUNT * len(users)
    events = [right[:_MOST_TOLD], first_of_each_value(logins, "user")]
    return Told(reasons, events, ["T1110.003" if sprayed else "T1110.001"] * bool(users), leading=leading)


def _longer_sessions(traffic: Traffic) -> list[str]:
    """Where no verdict can be read, a connection that got far more than the refused ones is the one to check."""
    if not (service := traffic.main_service) or not (usual := np.median(traffic["dst2src_bytes"])) > 0:
        return []
    store, (start, end) = traffic.store, traffic.period
    rows = store.flows_to(traffic.targets)
    rows = rows[np.isin(store.column("src_ip", rows), traffic.sources)]
    near = store.flows(rows, ("dst_ip", "dst_port", FIRST_SEEN, "dst2src_bytes"))
    same = (near["dst_port"] == service[1]) & (near[FIRST_SEEN] >= start) & (near[FIRST_SEEN] <= end + _AFTER_MS)
    if not len(larger := np.flatnonzero(same & (near["dst2src_bytes"] > _LARGER * usual + _MORE_BYTES))):
        return ["No connection got much more back than the rest, so none seems to have become a session."]
    first = larger[near[FIRST_SEEN][larger].argmin()]
    (target,), when = traffic.addresses(near["dst_ip"][[first]]), at_time(traffic, int(near[FIRST_SEEN][first]))
    others = f", and so did {amount(len(larger) - 1, 'later one')}" * (len(larger) > 1)
    return [
        f"A connection to {target}{when} may have been let in: it got {size(near['dst2src_bytes'][first])} back,"
        f" far more than the usual {size(usual)}{others}."
    ]


def _time_ms(login: Login) -> int | None:
    return None if login.time is None else round((login.time - EPOCH).total_seconds() * 1000)


def _success(traffic: Traffic, login: Login) -> str:
    who = f"The account {shortened(login.user, 60)}" if login.user else login.source
    service = f" ({login.service})" if login.service else ""
    return f"{who} logged in to {login.host}{service}{at_time(traffic, _time_ms(login))}"


def _by_account(store: Store) -> dict[str, dict[str, EventSet]]:
    """The logins and the SMB operations of each account."""
    found = {}
    for event_type in ("login", "smb"):
        events, numbers = store.events(event_type), dict[str, int]()
        users, user = events.coded("user")
        account = np.array([numbers.setdefault(same_account(name), len(numbers)) for name in users])[user]
        names = list(numbers)
        found[event_type] = {names[number]: events[rows] for number, rows in rows_by_group(account)}
    return found


def _next_steps(traffic: Traffic, login: Login) -> list[str]:
    store, since, steps = traffic.store, _time_ms(login) or 0, []

    def later(event_type: str) -> EventSet:
        events = store.cached(_by_account)[event_type].get(
            same_account(login.user or ""), store.events(event_type, flow=_NO_IDS)
        )
        return events[events.numbers("time_ms") >= since]

    if login.user:
        logins = later("login")
        logins = logins[logins.numbers("success") == 1]
        if hosts := dict.fromkeys(host for host in logins.values("dst_ip") if host and host != login.host):
            steps.append(f"logged in to {some(hosts)}")
        if services := [name for name in logins.tally("target") if not name.lower().startswith("krbtgt")]:
            steps.append(f"got tickets for {some(services)}")
        if shares := later("smb").tally("share"):
            steps.append(f"opened {some(shares)}")
    sentences = [f"That account then {'; '.join(steps)}."] * bool(steps)
    if login.inferred:  # nothing more can be read of it than its size
        guesses = _right_guesses(traffic)
        flows = guesses[guesses.numbers("time_ms") == since].numbers("flow")
        if len(session := store.flows(flows[flows >= 0][:1])):
            lasted, sent, received = session.duration_ms[0], session["src2dst_bytes"][0], session["dst2src_bytes"][0]
            told = f"That session lasted {span(lasted)}; it sent {size(sent)} and got {size(received)}."
            sentences += [told] * bool(min(lasted, sent, received) >= 0)
    return sentences + [f"See what came next in {some(login.followed_by)}."] * bool(login.followed_by)
