"""As tshark.py, for SMB, RPC, LDAP and logins: `python -m tests.benchmarks.tshark_enterprise [--misses]`."""

import gzip
import re
import sys
from collections import Counter, defaultdict

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from nidscli.protocols.dcerpc.interfaces import _known
from tests.benchmarks.tshark import PORTS, captures, comparable, tshark_rows

# tshark is slow, so it reads only the captures that show a sign of these protocols. It reads them one by one, since
# those of one lab share their ports.
SIGNS = re.compile(
    rb"\0\0..[\xfe\xff]SMB[^%]|NTLMSSP|\x04\x5d\x88\x8a\xeb\x1c|\x03\x02\x01\x05\xa2\x03"
    rb"|bject[Cc]lass|mstshash|USER |mysql_"
)
PATHS = "smb.path", "smb.file", "smb.old_file", "smb.search_pattern", "smb2.tree", "smb2.filename"
USERS = {
    "Kerberos users": "kerberos.CNameString",
    "NTLM users": "ntlmssp.auth.username",
    "MySQL users": "mysql.user",
    "RDP users": "rdp.rt_cookie",
}
OTHERS = (
    *("smb.flags.response", "smb2.flags.response", "dcerpc.pkt_type", "dcerpc.cn_flags.first_frag", "dcerpc.opnum"),
    *("ldap.protocolOp", "ftp.request.command", "ftp.request.arg"),
)
SHOWN = (
    "((tcp and (smb or smb2 or dcerpc or ldap or ftp or rdp or mysql or ntlmssp)) or kerberos or cldap) and not icmp"
)
COUNTED = "RPC operations", "FTP users", "MySQL users"  # of the rest, a value counts once on each pair of ports
TITLES = "SMB paths", "RPC operations", "LDAP searches", "FTP users", *USERS
SERVICES = {title.split()[0].lower(): title for title in ("FTP users", *USERS)}
NUMBERS = {(one.name, name): number for one in _known().values() for number, name in one.operations.items()}


def has_signs(path):
    content = path.read_bytes()
    return bool(SIGNS.search(gzip.decompress(content) if path.suffix == ".gz" else content))


def theirs(name, paths):
    for row in tshark_rows(
        f"enterprise-{name}", paths, [*PORTS, *PATHS, *USERS.values(), *OTHERS], SHOWN, joined=False
    ):
        ports = [int(row[end][-1]) for end in (PORTS[:2] if row[PORTS[0]] else PORTS[2:])]
        if "0" in row["smb.flags.response"] + row["smb2.flags.response"]:
            yield from (("SMB paths", ports, path) for field in PATHS for path in row[field])
        firsts = [first for kind, first in zip(*map(row.get, OTHERS[2:4]), strict=False) if kind == "0"]
        yield from (
            ("RPC operations", ports, number)
            for number, first in zip(row["dcerpc.opnum"], firsts, strict=False)
            if first == "1"
        )
        if "3" in row["ldap.protocolOp"]:
            yield "LDAP searches", ports, "search"
        if row["ftp.request.command"] == ["USER"]:
            yield "FTP users", ports, "".join(row["ftp.request.arg"])
        for title, field in USERS.items():
            yield from ((title, ports, re.sub(r"^NULL$|^Cookie: mstshash=(.*\\)?", "", user)) for user in row[field])


def ours(paths):
    for path in paths:
        events = read_inputs([str(path)], ReadOptions(meter="compiled", input_format="pcap")).events
        for event_type in events.keys() & {"smb", "rpc", "login"}:
            for row in events[event_type].to_pylist():
                yield from (
                    (title, [row["src_port"], row["dst_port"]], value) for title, value in said(event_type, row)
                )


def said(event_type, row):
    if event_type == "smb":
        return [("SMB paths", row[name]) for name in ("share", "path", "previous_path")]
    if event_type == "login":
        users = (row["user"] or "").split("/") if row["service"] == "kerberos" else [row["user"]]
        # The user of a presented ticket is taken from the ticket's issue.
        known = row["service"] in SERVICES and row["request_type"] != "AP"
        return [(SERVICES[row["service"]], user) for user in users] if known else []
    if row["service"] == "ldap":
        return [("LDAP searches", "search")] * (row["operation"] == "search")
    return [("RPC operations", str(NUMBERS.get((row["interface"], row["operation"]), row["operation"][8:])))]


def tally(values):
    found = defaultdict(Counter)
    for title, ports, value in values:
        if value := comparable((value or "").replace("\\", "/").strip("/")):
            key = tuple(sorted(ports)), value
            found[title][key] = found[title][key] + 1 if title in COUNTED else 1
    return found


def main():
    print("| | Captures | tshark | Of those, ours | Only ours |\n|---|---|---|---|---|")
    for name, paths in captures().items():
        paths = list(filter(has_signs, paths))
        expected, found = tally(theirs(name, paths)), tally(ours(paths))
        for title in TITLES:
            wanted, got = expected[title], found[title]
            if total := wanted.total():
                share = (wanted & got).total() / total
                print(f"| {title} | {name} | {total:,} | {share:.2%} | {(got - wanted).total():,} |")
            if "--misses" in sys.argv:
                print(title, name, "missed", dict(wanted - got), "only ours", dict(got - wanted), file=sys.stderr)


if __name__ == "__main__":
    main()
