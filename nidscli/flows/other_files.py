"""Files that no reader takes: traffic in a format that we do not read, and what is known to be no traffic."""

import re
from collections.abc import Sequence
from itertools import dropwhile, islice

from nidscli.flows.streams import HEAD_BYTES, Stream

_EDITCAP = "convert it with: editcap -F pcapng FILE out.pcapng"
_FOREIGN = {
    rb".{4,8}\xe5(\x61\x7a|\x71\x2d|\x71\x50)\xcb": (
        "Argus's binary format; convert it with: ra -n -u -c , -r FILE -s +spkts +sbytes > flows.csv"
    ),
    rb"\xde\xad\xbe\xef": "a SiLK file; convert it with: rwsilk2ipfix FILE --ipfix-output=flows.ipfix",
    rb"\xcf\x10[\1\2][\1\3]": "a flow-tools file; convert it with: ft2nfdump -r FILE -w flows.nfcapd",
    # After the first buffer's header comes the event that describes the log.
    rb".{72}.\0[\1\2]\xc0..\0\0": (
        "a Windows ETL trace; convert it with: pktmon etl2pcap FILE, or if netsh wrote it: etl2pcapng FILE out.pcapng"
    ),
    rb"GMBU|RTSS": f"a Microsoft Network Monitor (NetMon) capture; {_EDITCAP}",
    rb"snoop\0\0\0": f"a snoop capture; {_EDITCAP}",
    rb"TRSNIFF data|XCP\0": f"a Sniffer capture; {_EDITCAP}",
    rb"\x7fver": f"an OmniPeek capture; {_EDITCAP}",
    rb"\x04\x22\x4d\x18": "compressed with LZ4; give it as: lz4 -dc FILE | nids scan -",
}

_FOLDER_METADATA = rb"\0\0\0\x01Bud1|\0\x05\x16\x07\0\x02\0\0|b0VIM "  # .DS_Store, AppleDouble, and Vim's swap files
_PICTURE_OR_REPORT = rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0-\xef]|GIF8[79]a|%PDF-\d"
_DIGEST = rb"(?:[0-9a-fA-F]{8}){4,16}"
_CHECKSUMS = rb"%s\s*|(?:(?:%s [ *][^\n\0]+|(?:MD5|SHA[\d-]+) ?\([^\n\0]+\) ?= %s)\r?\n)+" % ((_DIGEST,) * 3)
_OUR_DOCUMENT = rb'\{\s*"schema_version": ?\d+,\s*"tool": ?\{\s*"name": ?"nids"'
_ADDRESS = rb"(?:(?:\d{1,3}\.){3}\d|(?:[0-9a-f]{1,4}:){3}|[0-9a-f]::[0-9a-f])"
_LIKE_A_LOG = rb"\APAR1|%s[^\n]{1,500}?%s" % (_ADDRESS, _ADDRESS)
_TOOL_FOLDERS = (".git", ".hg", ".svn", ".state")  # the last is Zeek's
_TOOL_FILES = re.compile(
    r"\.(git\w+|directory|nfstat|cmdline|env_vars|pid|startup|status|rotated\..*|shadow\..*)|desktop\.ini|Thumbs\.db"
)
_NOTES = re.compile(r"(?i)(read_?me|licen[cs]e|copying|notes?|changelog|description)([-_]\w+)?(\.txt)?|.*\.(md|rst)")
_MOST_ADDRESS_PAIRS_IN_NOTES = 5  # "10.0.0.5 attacks 10.0.0.9"


def foreign_format(head: bytes) -> str | None:
    """What the file is, and how to make it readable."""
    return next((f"it is {what}" for magic, what in _FOREIGN.items() if re.match(magic, head, re.S)), None)


def cannot_be_traffic(head: bytes, hidden: bool) -> bool:
    """By the content of a file that was found in a folder."""
    if any(re.match(start, head) for start in (_FOLDER_METADATA, _PICTURE_OR_REPORT)):
        return True
    # Without a digit, text has no address, time or count.
    patterns = (_CHECKSUMS, rb"[\t\n\r -/:-~]*") if hidden else (_CHECKSUMS,)
    return len(head) < HEAD_BYTES and any(re.fullmatch(pattern, head) for pattern in patterns)


def is_our_document(stream: Stream) -> bool:
    """A report of ours, with no log appended to it."""
    if not re.match(_OUR_DOCUMENT, stream.peek(HEAD_BYTES)):
        return False
    after_members = dropwhile(lambda line: line.startswith(b" "), islice(stream, 1, None))
    return all(line.strip() in (b"", b"}") for line in after_members)


def is_tools_own(path: Sequence[str], head: bytes) -> bool:
    """By its names below the folder that was given. Anybody can choose a name, so the content must not gainsay it."""
    named = _TOOL_FILES.fullmatch(path[-1]) or any(folder in _TOOL_FOLDERS for folder in path[:-1])
    return bool(named) and not foreign_format(head) and not re.search(_LIKE_A_LOG, head)


def is_notes(name: str, head: bytes) -> bool:
    """Text that people leave beside captures. All of it must have been seen, and it may name only a few hosts."""
    if not _NOTES.fullmatch(name) or len(head) >= HEAD_BYTES or b"\0" in head:
        return False
    return len(re.findall(_LIKE_A_LOG, head)) <= _MOST_ADDRESS_PAIRS_IN_NOTES
