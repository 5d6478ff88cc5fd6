"""What was done to a Windows host from afar: shares, files, services and tasks."""

import re

from nidscli.features.protocols.enterprise import ADMIN_SHARE, REMOTE_CALLS
from nidscli.findings.facts.told import Told, first_of_each_value, some
from nidscli.findings.traffic import Traffic
from nidscli.protocols.redaction import redacted_uri
from nidscli.text import amount, listing

# For each of REMOTE_CALLS that is worth telling: what was done, and its technique.
_CALLS = {
    "rpc_service": ("{verbs} a service", "T1569.002"),
    "rpc_task": ("{verbs} a task", "T1053.005"),
    "rpc_wmi": ("ran a method through WMI", "T1047"),
    "rpc_replication": ("asked for the directory's secrets to be replicated", "T1003.006"),
    "rpc_dcom": ("activated a DCOM object", "T1021.003"),
    "rpc_dispatch": ("ran a method of a DCOM object", "T1021.003"),
    "rpc_registry": ("used the remote registry", None),
    "rpc_enumeration": ("listed accounts, groups or sessions", "T1087.002"),
}
_VERBS = {
    "created": "CreateService",
    "changed": "ChangeService",
    "started": "StartService",
    "scheduled": "JobAdd|RegisterTask",
    "ran": "Run",
}
_REMOVES = "^(DeleteService|SchRpcDelete|(Netr)?JobDel)$"
_SAYS_NOTHING = "^unknown-|^ept_map$"  # a call without a name, or the look-up of a port that precedes any other


def tell_calls(traffic: Traffic) -> Told:
    told = Told()
    if not (rpc := traffic.events("rpc")):
        return told
    for name, (deed, technique) in _CALLS.items():
        interfaces, operations = REMOTE_CALLS[name]
        calls = rpc[rpc.matches("interface", interfaces) & rpc.matches("operation", operations)]
        if calls and not (name == "rpc_dcom" and "T1047" in told.techniques):  # WMI is reached through DCOM
            details = [redacted_uri(detail) for detail in calls.tally("detail")]
            named = f": {some(details, 2, 160)}" if details else ""
            called = calls.tally("operation")
            verbs = [verb for verb, pattern in _VERBS.items() if re.search(pattern, " ".join(called), re.IGNORECASE)]
            if named or not any(technique in one.techniques for one in traffic.incident.statements):
                told.reasons.append(f"It {deed.format(verbs=listing(verbs))}{named} ({some(called)}).")
            told.events.append(first_of_each_value(calls, "operation")[:2])
            told.techniques += ["T1053.002" if "atsvc" in calls.tally("interface") else technique] if technique else []
    if told.reasons and (removals := rpc[rpc.matches("operation", _REMOVES)].tally("operation")):
        told.reasons.append(f"It also deleted a service or task ({some(removals)}), as tools do to cover their tracks.")
    if searches := rpc.where("service", ["ldap"]).tally("detail"):
        example = some([redacted_uri(next(iter(searches)))], 1, 100)
        told.reasons.append(f"It searched the directory with {amount(len(searches), 'filter')}, such as {example}.")
    elif not told.events and (called := rpc[~rpc.matches("operation", _SAYS_NOTHING)].tally("operation")):
        told.reasons.append(f"It called {some(called, 4)}.")
    told.events += [first_of_each_value(rpc, "operation")] * (not told.events)
    return told


def tell_shares(traffic: Traffic) -> Told:
    told = Told()
    if not (smb := traffic.events("smb")):
        return told
    on_disk = smb[~smb.matches("share", r"ipc\$$")]
    for verb, pattern in (("wrote", "write"), ("read", "read"), ("deleted", "delete")):
        done = on_disk[on_disk.matches("action", pattern)]
        done = first_of_each_value(done[done.matches("path", ".")], "share", "path")
        paths = ["\\".join(filter(None, row.values())) for row in done.records("share", "path")]
        if paths:
            told.reasons.append(f"It {verb} {some(paths, 3, 100)}.")
            told.events.append(done[:2])
            told.techniques += ["T1570"] * (verb == "wrote")
    opened = on_disk.tally("share")
    if any(re.search(ADMIN_SHARE, name) for name in opened):
        told.techniques.insert(0, "T1021.002")
    if opened and not told.reasons:
        asked = on_disk.tally("path")
        told.reasons.append(
            f"It opened {some(opened)}" + f", and asked there for {some(asked, 3, 100)}" * bool(asked) + "."
        )
        told.events.append(first_of_each_value(on_disk, "share")[:2])
    return told
