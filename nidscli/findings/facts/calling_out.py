"""What a compromised host fetched, whom it called and how much it sent."""

import numpy as np

from nidscli.features.protocols.http import PROGRAMS
from nidscli.findings.facts.names import called_names, standing
from nidscli.findings.facts.told import Told, at_time, first_of_each_value, some
from nidscli.findings.facts.web import request_lines, tell_tool
from nidscli.findings.finding import MOST_LISTED, File, Server, moment
from nidscli.findings.tallies import tally
from nidscli.findings.traffic import Traffic, service_name
from nidscli.flows.table import ACK, FIRST_SEEN, ICMP, ICMPV6, MISSING, RST
from nidscli.protocols.redaction import redacted_uri
from nidscli.store.events import EventSet
from nidscli.text import amount, shortened, size

_MOST_FILES, _MOST_TOLD, _MOST_NAMES = 20, 3, 5
_BEFORE_MS = 3_600_000  # a program that was fetched so long before an infection may be its cause
_MAIL_PORTS, _FEW_MAIL_SERVERS, _FEW_DEAD_SERVERS = (25, 465, 587), 5, 100
_STORING_SERVICES = ("smtp", "ftp", "ftp-data")
_KINDS = {
    "pe": "a Windows program",
    "elf": "a Linux program",
    "macho": "a macOS program",
    "java": "a Java program",
    "dex": "an Android program",
    "lnk": "a Windows shortcut",
    "script": "a script",
    "ole": "an Office document or installer",
    "rtf": "an RTF document",
    "pdf": "a PDF document",
    "flash": "a Flash file",
    "zip": "a ZIP archive",
    "archive": "an archive",
}


def bystanders(traffic: Traffic) -> np.ndarray:
    """The targets that an infected host turned on, and that are not its controllers."""
    return np.union1d(*_mailed_and_probed(traffic)) if len(traffic.targets) > _FEW_MAIL_SERVERS else traffic.targets[:0]


def mail_servers(traffic: Traffic) -> np.ndarray:
    """The targets that it only brought mail to."""
    targets, mail = traffic.incident.targets, np.isin(traffic["dst_port"], _MAIL_PORTS)
    return np.setdiff1d(targets[mail & (targets >= 0)], targets[~mail])


def _mailed_and_probed(traffic: Traffic) -> tuple[np.ndarray, np.ndarray]:
    """Many that it only brought mail to, as a spam bot does; and of the rest, very many that never answered."""
    targets, known, mailed = traffic.incident.targets, traffic.incident.targets >= 0, mail_servers(traffic)
    answered = (traffic["dst2src_packets"] != 0) & (traffic["dst2src_tcp_flags"] != RST | ACK)
    mailed = mailed if len(mailed) > _FEW_MAIL_SERVERS else mailed[:0]
    probed = np.setdiff1d(targets[known], np.append(targets[answered], mailed))
    return mailed, probed if len(probed) > _FEW_DEAD_SERVERS else probed[:0]


def tell_bystanders(traffic: Traffic) -> Told:
    if len(traffic.targets) <= _FEW_MAIL_SERVERS:
        return Told()
    mailed, probed = map(len, _mailed_and_probed(traffic))
    reasons = [f"It tried to bring mail to {mailed:,} servers, as a spam bot does. Those are not to be blocked."]
    sweep = [f"It tried {probed:,} addresses that never answered, too many to be dead controllers."]
    return Told(reasons * bool(mailed) + sweep * bool(probed))


def servers(traffic: Traffic) -> list[Server]:
    """The busiest, in the order in which they were first called. A relay is listed only if there is no other."""
    found = []
    called = traffic.targets[~np.isin(traffic.targets, bystanders(traffic))]
    direct = called[~np.isin(called, traffic.relays)]
    for host in (direct if len(direct) else called)[:MOST_LISTED].tolist():
        if len(rows := traffic.rows[traffic.incident.targets == host]):
            flows = traffic.store.flows(rows, (FIRST_SEEN, "protocol", "dst_port", "src2dst_bytes", "dst2src_bytes"))
            services = tally(flows["protocol"].astype(np.int32) << 16 | np.maximum(flows["dst_port"], 0))[0]
            server = Server(
                address=traffic.addresses(np.array([host]))[0],
                names=called_names(traffic, rows)[:_MOST_NAMES],
                services=[service_name(*divmod(service, 1 << 16)) for service in services[:_MOST_NAMES].tolist()],
                first_seen=moment(flows[FIRST_SEEN].min()),
                flows=len(rows),
                bytes_sent=int(np.maximum(flows["src2dst_bytes"], 0).sum()),
                bytes_received=int(np.maximum(flows["dst2src_bytes"], 0).sum()),
            )
            found.append((rows[0], server))
    return [server for _, server in sorted(found, key=lambda pair: pair[0])]


def programs(files: EventSet) -> EventSet:
    return files[files.matches("kind", PROGRAMS)]


def _notable(files: EventSet) -> EventSet:
    if not files:
        return files
    return files.where("kind", _KINDS) | files[files.numbers("upload") == 1].where("service", _STORING_SERVICES)


def files_to_hash(traffic: Traffic) -> EventSet:
    """Those that `tell_files` may list, and that have no hash yet. One of no kind may be a compressed program."""
    files = traffic.events("file")
    if not (traffic.kind.calls_out or traffic.kind.break_in):
        return files[:0]
    files = (
        _notable(files)[:_MOST_FILES]
        | files.where("kind", [""])[:_MOST_FILES]
        | _other_programs(traffic, files)[:_MOST_FILES]
    )
    return files.where("sha256", [""])


def tell_files(traffic: Traffic) -> Told:
    """Programs, documents and archives in its own flows, and for an infection, programs fetched near that time."""
    in_flows, told = _notable(traffic.events("file")), Told()
    others = _other_programs(traffic, in_flows)
    if in_flows and traffic.kind.calls_out:
        sent = in_flows.numbers("upload") == 1
        told.techniques += ["T1105"] * bool(programs(in_flows[~sent]))
        told.techniques += ["T1048.003"] * bool(in_flows[sent].where("service", _STORING_SERVICES))
    for files, in_finding, sentences in ((in_flows, True, told.reasons), (others, False, told.asides)):
        files = first_of_each_value(files, "sha256", "name", "kind")
        told.events += [files[:2]] * (in_finding and bool(files))
        for place, file in enumerate(files[:_MOST_FILES].records()):
            names = called_names(traffic, np.array([file["flow"]])) if file["flow"] >= 0 else []
            described = File(
                time=moment(MISSING if file["time_ms"] is None else file["time_ms"]),
                server=next(iter(names), file["dst_ip"]),
                name=shortened(redacted_uri(file["name"]), 300) if file["name"] else None,
                upload=bool(file["upload"]),
                in_finding=in_finding,
                **{name: file[name] for name in ("kind", "size", "sha256")},
            )
            told.files.append(described)
            sentences += [_transfer(traffic, described, file["time_ms"])] * (place < _MOST_TOLD)
        if len(files) > _MOST_TOLD:
            sentences.append(
                f"The JSON and HTML reports list {amount(min(len(files), _MOST_FILES) - _MOST_TOLD, 'more file')}."
            )
    return told


def _other_programs(traffic: Traffic, in_flows: EventSet) -> EventSet:
    if traffic.kind.pattern != "infection" or "file" not in traffic.store.event_types:
        return in_flows[:0]
    files = traffic.store.events("file", src_ip=traffic.sources)
    times, (start, end) = files.numbers("time_ms"), traffic.period
    near = (times >= start - _BEFORE_MS) & (times <= end) & ~np.isin(files.ids, in_flows.ids)
    files = programs(files[near & (files.numbers("upload") != 1) & (files.numbers("flow") >= 0)]).where(
        "service", ["http"]
    )
    names, codes = traffic.store.coded("server_name", files.numbers("flow"))
    strange = [not names[code] or standing(names[code]) not in ("local", "trusted") for code in codes.tolist()]
    return files[np.array(strange, bool)]


def _transfer(traffic: Traffic, file: File, time_ms: int | None) -> str:
    about = [shortened(file.name or "", 80)] * bool(file.name) + [size(file.size or 0)] * bool(file.size)
    what = _KINDS.get(file.kind or "", "a file") + f" ({', '.join(about)})" * bool(about)
    moved = f"sent {what} to" if file.upload else f"downloaded {what} from"
    if file.upload and (file.name or "").startswith("mail to "):
        return f"It sent a {', of '.join(about)}, through {file.server}{at_time(traffic, time_ms)}."
    digest = f" Its SHA-256 is {file.sha256}." if file.sha256 else " The input gives no hash for it."
    who = "It" if file.in_finding else "In a flow outside this finding, the host"
    return f"{who} {moved} {file.server}{at_time(traffic, time_ms)}.{digest}"


def tell_calls_home(traffic: Traffic) -> Told:
    told = Told()
    if http := traffic.events("http"):
        # Requests that send something say most, and then those that fetch most.
        largest = http[np.sort(np.argsort(-http.numbers("response_body_len"), kind="stable")[:2])]
        examples = first_of_each_value(http.where("method", ("POST", "PUT")), "host") or first_of_each_value(
            largest, "uri"
        )
        count = f"It made {amount(len(http), 'HTTP request')}{', such as' if len(http) > 1 else ':'}"
        if len(http) > 1 or not _notable(traffic.events("file")):  # a lone download has been told
            told.reasons.append(f"{count} {request_lines(examples, 2, with_host=True)}.")
        told.reasons += tell_tool(http)
        told.events.append(first_of_each_value(http, "host", "method")[:4])
    if tls := traffic.events("tls"):
        if subjects := tls[tls.numbers("self_signed") == 1].tally("subject"):
            met = (
                "a self-signed certificate, for"
                if len(subjects) == 1
                else f"{len(subjects):,} self-signed certificates, one for"
            )
            told.reasons.append(f"It was shown {met} {shortened(next(iter(subjects)), 100)}.")
        told.events.append(first_of_each_value(tls, "server_name", "subject")[:2])
    if logins := traffic.events("login"):
        if users := logins.tally("user"):
            told.reasons.append(f"It logged in to the server as {some(users)}.")
        told.events.append(logins[:1])
    return told


def tell_pings(traffic: Traffic) -> Told:
    """An ordinary ping has one size throughout, and its reply repeats it."""
    if not (pings := np.isin(traffic["protocol"], (ICMP, ICMPV6))).any() or 2 * pings.sum() < len(traffic):
        return Told()
    columns = ("src2dst_min_ps", "src2dst_max_ps", "dst2src_max_ps", "src2dst_packets")
    smallest, largest, reply, packets = (traffic[name][pings] for name in columns)
    if not smallest.min() > 0:
        return Told()
    sent, reasons = f"It sent {amount(packets.sum(), 'ICMP packet')}", []
    if smallest.min() < largest.max():
        reasons.append(f"{sent} of {smallest.min():,.0f} to {largest.max():,.0f} bytes; ordinary pings keep one size.")
    elif 0 < reply.max() != largest.max():
        reasons.append(f"{sent} whose replies had other sizes; an ordinary reply repeats its request.")
    return Told(reasons)
