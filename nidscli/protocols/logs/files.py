"""Files, which Zeek and Suricata log apart from the protocols that carry them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, is_true, list_items, map_texts, take
from nidscli.protocols.columns import last_segments
from nidscli.protocols.logs.rows import Log, Made, OtherLog, Rows, fields, look_up, only

_CARRIERS = {"http": "http", "smb": "smb", "smtp": "smtp", "ftp_data": "ftp", "ftp-data": "ftp"}
# The kinds of file_kinds.py, by Zeek's MIME type or libmagic's words. The first that matches counts.
_KINDS = {
    "pe": r"dosexec|msdownload|portable-executable|^pe32|^ms-dos exec",
    "elf": r"x-executable|x-sharedlib|x-object|x-coredump|^elf ",
    "macho": r"mach-o",
    "dex": r"x-dex|dalvik",
    "lnk": r"ms-shortcut|windows shortcut",
    "ole": r"msword|ms-excel|ms-powerpoint|x-msi|cdfv2|composite document",
    "rtf": r"rtf|rich text",
    "pdf": r"pdf",
    "flash": r"shockwave|macromedia flash data",
    "gzip": r"gzip",
    "cab": r"cab-compressed|cabinet",
    "archive": r"x-rar|^rar |7z|7-zip|x-xz|^xz |bzip|zstd|zstandard|debian|rpm|x-archive|\btar\b|lzma",
    "zip": r"zip|java[- ]archive|openxml|opendocument|android\.package|2007\+|ooxml",
    "java": r"x-java|java class|java serial",
    "html": r"html",
    "xml": r"xml|svg",
    "json": r"json",
    "image": r"image|icon",
    "media": r"audio|video|\bmedia\b|ogg",
    "font": r"font",
    "asn1": r"ocsp|x509|pkix|certificate",
    "script": r"shellscript|x-php|x-python|x-perl|x-ruby|x-awk|x-lua|x-tcl|batch|\bscript\b",
    "text": r"text|javascript",
    "binary": r"",
}


def file_kinds(descriptions: pa.Array) -> pa.Array:
    def kind(text: str) -> str | None:
        return next(kind for kind, pattern in _KINDS.items() if re.search(pattern, text, re.I)) if text else None

    return map_texts(descriptions, kind)


def not_in_files_log(fuids: pa.Array, other: OtherLog) -> np.ndarray:
    return look_up(fuids, other("files")["fuid"]) < 0


def _carried(rows: Rows, by: str) -> Rows:
    rows = rows.having(service=map_texts(rows[by], lambda text: _CARRIERS.get(text.lower())))
    return rows.where(rows.has("service"))


def _zeek(rows: Rows, other: OtherLog) -> Made:
    rows = _carried(rows.where(~rows.has("parent_fuid")), by="source")
    http, ftp = other("http"), other("ftp")
    requests, fuids = list_items(http["resp_fuids"])
    uris = take(http["uri"], np.append(requests, -1)[look_up(rows["fuid"], fuids)])
    commands = ftp.take(look_up(rows["fuid"], ftp["fuid"]))
    # Either end may open FTP's data connection, so only the command tells which way the file went.
    upload = pc.if_else(
        commands["command"].is_valid(), from_numpy(~commands.among("command", ["RETR"])), rows["is_orig"]
    )
    size = pc.coalesce(rows["total_bytes"], rows["seen_bytes"])
    entire = ~(rows.numbers("missing_bytes") > 0) & ~(rows.numbers("seen_bytes") < rows.numbers("total_bytes"))
    yield rows.events(
        "file",
        service=rows["service"],
        name=pc.coalesce(rows["filename"], last_segments(pc.coalesce(uris, commands["arg"]))),
        kind=file_kinds(rows["mime_type"]),
        size=size,
        sha256=only(rows["sha256"], entire),
        upload=upload,
    )


def _zeek_smtp(rows: Rows, other: OtherLog) -> Made:
    messages, fuids = list_items(rows["fuids"])
    yield rows.take(messages[not_in_files_log(fuids, other)]).events("file", service="smtp", upload=True)


def _eve(rows: Rows, other: OtherLog) -> Made:
    rows = _carried(rows, by="app_proto")
    from_server, names = rows.from_server(), rows["fileinfo/filename"]
    entire = rows.among("fileinfo/state", ["CLOSED"]) & ~is_true(rows["fileinfo/gaps"])
    transfers = other("ftp_data").take(rows.latest(other("ftp_data")))
    yield rows.turned(from_server).events(
        "file",
        service=rows["service"],
        name=pc.if_else(from_numpy(rows.among("service", ["http"])), last_segments(names), names),
        kind=file_kinds(rows["fileinfo/magic"]),
        size=rows["fileinfo/size"],
        sha256=only(rows["fileinfo/sha256"], entire),
        upload=np.where(
            transfers.has("ftp_data/command"), ~transfers.among("ftp_data/command", ["RETR"]), ~from_server
        ),
    )


ZEEK = {
    "files": Log(
        fields(
            text="fuid parent_fuid source mime_type filename sha256",
            texts="conn_uids",
            number="seen_bytes total_bytes missing_bytes",
            flag="is_orig",
        ),
        _zeek,
        uids="conn_uids",
    ),
    "smtp": Log(fields(texts="fuids"), _zeek_smtp),
}
EVE = {
    "fileinfo": Log(
        fields(text="app_proto") | fields("fileinfo/", text="filename magic state sha256", number="size", flag="gaps"),
        _eve,
    ),
    "ftp_data": Log(fields("ftp_data/", text="command")),
}
