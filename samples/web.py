"""Plain HTTP, and the files that the samples carry: the first bytes of their kind, then a harmless sentence."""

from email.utils import formatdate
from http import HTTPStatus

from samples.wire import START

BROWSER = {
    "Connection": "keep-alive",
    "Upgrade-Insecure-Requests": "1",
    "User-Agent": "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/145.0.0.0 Safari/537.36",
    "Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8",
    "Accept-Encoding": "gzip, deflate",
    "Accept-Language": "en-US,en;q=0.9",
}
FIRST_BYTES = {"exe": b"MZ", "pdf": b"%PDF-1.7\n", "xlsx": b"PK\3\4", "docx": b"PK\3\4"}


def filler(name, size):
    sentence = b"This is filler in a sample capture. "
    return (FIRST_BYTES.get(name.rpartition(".")[2], b"") + sentence * (size // len(sentence) + 1))[:size]


def get(connection, host, path, headers, status=200, body=b"", **replied):
    """Keywords such as content_type are headers of the reply."""
    connection.ask(_head(f"GET {path} HTTP/1.1", {"Host": host, **headers}))
    usual = {"Server": "nginx", "Date": formatdate(START + connection.at, usegmt=True), "Content-Length": len(body)}
    named = {name.replace("_", "-").title(): value for name, value in replied.items()}
    connection.answer(_head(f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", usual | named) + body)


def _head(line, headers):
    return "\r\n".join([line, *(f"{name}: {value}" for name, value in headers.items()), "", ""]).encode()
