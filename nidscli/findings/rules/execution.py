"""A host makes another run something: a service, a task, a process through WMI or DCOM, or a program on its disk."""

from collections.abc import Iterator
from functools import reduce
from operator import or_

import numpy as np

from nidscli.features.protocols.enterprise import ADMIN_SHARE
from nidscli.features.protocols.http import PROGRAMS
from nidscli.findings.incident import Statement
from nidscli.findings.rules.counting import (
    HOUR,
    MINUTE,
    calling,
    different,
    firsts,
    groups,
    hosts_text,
    near,
    numbered,
    occasions,
)
from nidscli.store.events import EventSet
from nidscli.store.memory import Store
from nidscli.text import listing

FLEET = 5  # hosts to which a source does the same
ROUTINE_OCCASIONS, ROUTINE_PAUSE_MS = 3, 8 * HOUR
INVENTORY_QUERIES, APPLICATION_CALLS = 10, 200  # past these, WMI is read by a monitor, and DCOM used by a program
_STARTS_PROCESS = r"^Win32_(Process|Service|ScheduledJob|Product)\.(Create|Change|Install)|^PS_ScheduledTask\.Register"
_RUNNABLE = r"\.(exe|dll|scr|cpl|ocx|xll|sys|ps1|bat|cmd|vbs|hta)$"
_SUPPORTING = "epmapper|IObjectExporter|Activat|IClassFactory|IWbem|IRemUnknown|svcctl|atsvc|ITaskScheduler"


def remote_execution(store: Store) -> Iterator[Statement]:
    calls, written = store.events("rpc"), _programs_on_admin_shares(store)
    acts = {
        "created or changed a service": calling(calls, "svcctl", "^Create|^ChangeServiceConfig[AW]"),
        "scheduled a task": calling(calls, "atsvc|ITaskScheduler", "JobAdd|RegisterTask"),
        "started code through WMI": _wmi_executions(calls),
        "scripted a program through DCOM": _dcom_scripting(calls),
    }
    deeds = [*acts.items(), *(("wrote a program to an administrative share", files) for files in written)]
    by_source: dict[str, list[tuple[str, EventSet]]] = {}
    for deed, events in deeds:
        for done in groups(events, "src_ip"):
            if done := done[~_is_routine(store, done)]:
                by_source.setdefault(done[:1].values("src_ip")[0], []).append((deed, done))
    for source, done_by in by_source.items():
        targets = tuple(
            dict.fromkeys(host for _, done in done_by for host in different(done, "dst_ip") if host != source)
        )
        if targets:
            what = listing(list(dict.fromkeys(deed for deed, _ in done_by)))
            yield Statement(
                attack_class="lateral",
                basis="protocol",
                title=f"Remote execution on {hosts_text(targets)} from {source}",
                reasons=(f"{source} {what} on {hosts_text(targets)}.",),
                sources=(source,),
                targets=targets,
                events=tuple(done for _, done in done_by),
                flows=np.concatenate([supporting_flows(store, done) for _, done in done_by]),
                confidence=0.9,
            )


def _wmi_executions(calls: EventSet) -> EventSet:
    """Where the method's name is sealed, the calls around it must tell."""
    wmi = calls.where("interface", ["IWbemServices"])
    found = wmi[wmi.matches("detail", _STARTS_PROCESS) & wmi.matches("operation", "^ExecMethod")]
    pairs = numbered(wmi, "src_ip", "dst_ip") + 1
    queries = np.bincount(pairs, wmi.matches("operation", "Query|InstanceEnum"))[pairs]
    sealed = wmi.matches("operation", "^ExecMethod|^PutInstance") & wmi.matches("detail", "^$")
    return found | wmi[sealed & (queries < INVENTORY_QUERIES)]


def _dcom_scripting(calls: EventSet) -> EventSet:
    invoked = calling(calls, "^IDispatch", "^Invoke")
    few = [some for some in groups(invoked, "src_ip", "dst_ip") if len(some) < APPLICATION_CALLS]
    return reduce(or_, few, invoked[:0])


def _programs_on_admin_shares(store: Store) -> tuple[EventSet, EventSet]:
    """By their names; and by their content, for logs that do not list writes."""
    smb = store.events("smb")
    admin = smb[smb.matches("share", ADMIN_SHARE) & smb.matches("status", "^(SUCCESS)?$")]
    writes = admin.where("action", ["FILE_WRITE", "FILE_RENAME"])
    files = store.events("file").where("service", ["smb"])
    files = files[(files.numbers("upload") == 1) & files.matches("kind", PROGRAMS)]
    paths = {(row["flow"], row["path"]) for row in admin.records("flow", "path")} if files else set()
    on_admin = np.array([(row["flow"], row["name"]) in paths for row in files.records("flow", "name")], bool)
    return writes[writes.matches("path", _RUNNABLE)], files[on_admin]


def _is_routine(store: Store, done: EventSet) -> np.ndarray:
    """A deployment server does the same to its fleet, and does so day after day or under its machine's account.

    A fleet alone is not enough, since that is also how ransomware is spread.
    """
    routine = np.zeros(len(done), bool)
    name = {"rpc": "detail", "smb": "path", "file": "name"}[done.event_type]
    for same in (*groups(done, name, least=FLEET), done[done.matches(name, "^$")]):
        if len(firsts(same, "dst_ip")) >= FLEET and (
            occasions(same, ROUTINE_PAUSE_MS) >= ROUTINE_OCCASIONS or is_by_machine(store, same)
        ):
            routine |= np.isin(done.ids, same.ids)
    return routine


def is_by_machine(store: Store, done: EventSet) -> bool:
    """Under a machine's account, by Kerberos. A stolen or relayed one comes by NTLM."""
    logins = store.events("login", flow=np.unique(done.numbers("flow")))
    named = logins[~logins.matches("user", "^$")]
    return bool(named) and bool((named.matches("user", r"\$$") & named.matches("service", "kerberos")).all())


def supporting_flows(store: Store, done: EventSet) -> np.ndarray:
    """The same hosts' flows of that minute which found the port, made the object, or carried the output."""
    ends = {end: np.unique(store.host_ids(different(done, end))) for end in ("src_ip", "dst_ip")}
    calls, smb = store.events("rpc", **ends), store.events("smb", **ends)
    calls = calls[calls.matches("interface", _SUPPORTING) & ~calls.matches("detail", "^(netlogon|lsarpc)$")]
    smb = smb[smb.matches("share", ADMIN_SHARE) | smb.matches("action", "PIPE_(READ|WRITE)")]
    flows = np.concatenate([events[near(events, done, MINUTE)].numbers("flow") for events in (calls, smb)])
    return np.unique(flows[flows >= 0])
