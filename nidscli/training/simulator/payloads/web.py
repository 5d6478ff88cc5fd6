"""HTTP and TLS: of browsers, of applications, and of implants."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nidscli.robustness.disguises import BROWSER, BROWSER_HEADERS
from nidscli.training.simulator.payloads import names
from nidscli.training.simulator.payloads.names import BASE64, HEX, noise, word
from nidscli.training.simulator.stage import EPOCH_MS, HOUR, FlowGroup, Payload, Said, Stage

Row = dict[str, object]
TLS_PORTS = (443, 8443, 993, 995, 465, 5223, 5228, 8883)
_MOST_REQUESTS = 12  # of one flow
_DAY = 24 * HOUR
_OLD_BROWSER = "Mozilla/4.0 (compatible; MSIE 7.0; Windows NT 6.1; Trident/4.0; SLCC2; .NET CLR 2.0.50727)"
_SCRIPTS = ("curl/8.4.0", "python-requests/2.31", "Go-http-client/1.1", "Mozilla/5.0 WindowsPowerShell/5.1")
_SERVED = "date,server,content-type,content-length,connection"
_ASSETS = {"js": "text", "css": "text", "png": "image", "jpg": "image", "gif": "image", "woff2": "font", "html": "html"}


def path(s: Stage, depth: int = 3) -> str:
    return "".join(f"/{word(s)}" for _ in range(s.whole(1, depth)))


def query(s: Stage, most: int = 6) -> str:
    values = (word(s), s.whole(1, 10**9), noise(s, s.whole(6, 40), s.pick(HEX, BASE64)))
    return "?" + "&".join(f"{word(s)[: s.whole(1, 8)]}={s.pick(*values)}" for _ in range(s.whole(1, most)))


def exchange(uri: str, agent: str | None, headers: str, kind: str | None, status: int = 200, **more: object) -> Row:
    row = {"method": "GET", "uri": uri, "version": "1.1", "user_agent": agent, "client_header_names": headers}
    return row | {"status_code": status, "response_kind": kind, "server_header_names": _SERVED} | more


def posted(row: Row, kind: str, body: str | None = None, claimed: str | None = None) -> Row:
    headers = f"{row['client_header_names']},content-length" + ",content-type" * bool(claimed)
    sent = {"request_kind": kind, "request_body": body, "request_content_type": claimed}
    return row | sent | {"method": "POST", "client_header_names": headers}


def requests(part: FlowGroup, rows: list[Row], most: int = _MOST_REQUESTS) -> Payload:
    return Payload("http", [Said("http", rows, np.minimum(part.rounds, most))])


def page_request(s: Stage) -> Row:
    ending, kind = s.pick(*_ASSETS.items(), ("php", "html"), ("", "json"), ("", "html"), ("js", "gzip"), ("", "binary"))
    uri = path(s, 6) + s.pick("", f"-{noise(s, s.whole(6, 32), HEX)}") + f".{ending}" * bool(ending)
    uri += query(s, 12) if s.chance(0.3) else ""
    referred, status = s.chance(0.88), s.pick(*[200] * 14, 204, 302, 302, 304, 404)
    headers = BROWSER_HEADERS + ",referer" * referred + ",cookie" * s.chance(0.5) + s.pick(*[""] * 8, ",cache-control")
    row = exchange(uri, BROWSER, headers, kind if status == 200 else None, status)
    row["referrer"] = "http://www.example.com/" if referred else None
    row["server_header_names"] = _SERVED + ",etag,last-modified" * s.chance(0.7)
    if s.chance(0.06):
        body = s.pick(query(s)[1:], f"user={word(s)}&password={noise(s, 9)}", noise(s, 200, BASE64))
        return posted(row, "text", body, s.pick("application/x-www-form-urlencoded", "application/json"))
    return row


def browser(s: Stage, part: FlowGroup) -> Payload:
    name = names.vendor(s, inside=True) if part.is_inside else names.site
    if part.port in TLS_PORTS:
        return replace(secure(s, part, hello=s.pick(517, 517, 1800), alpn="h2"), name=name)
    return replace(requests(part, [page_request(s) for _ in range(min(3 * len(part), 40))]), name=name)


def application(s: Stage, part: FlowGroup) -> Payload:
    """An updater, an agent or a device."""
    name = names.vendor(s, part.is_inside)
    if part.port in TLS_PORTS:
        certificate = "self-signed" if s.chance(0.5 if part.is_inside else 0.02) else s.pick(*["chain"] * 15, "private")
        return replace(secure(s, part, s.between(150, 600), s.pick("h2", "h1", "00"), certificate), name=name)
    product = f"{word(s).title()}/{s.whole(1, 20)}.{s.whole(1, 9)}"
    agent = s.pick(*[product] * 6, None, None, BROWSER, f"Mozilla/5.0 (compatible; {product})", s.pick(*_SCRIPTS))
    extras = ("accept", "accept-encoding", "connection", "x-device", "if-modified-since", "cache-control")
    headers = ",".join(["host", *["user-agent"] * bool(agent), *(name for name in extras if s.chance(0.45))])
    posts, kind = s.chance(0.35), s.pick("json", "json", "xml", "xml", "text", "asn1", "gzip", "binary", None)
    rows = []
    for _ in range(s.pick(1, 1, s.whole(1, 8))):
        uri = s.pick(path(s, 5) + s.pick("", "", "", ".xml", ".json", ".crl", ".txt", ".php"), path(s), "/")
        row = exchange(uri + query(s) * s.chance(0.35), agent, headers, kind, s.pick(*[200] * 9, 204, 304, 404))
        row["server_header_names"] = s.pick(_SERVED, _SERVED + ",etag", "content-type,content-length")
        sent, claimed = s.pick(
            *[("json", "application/json"), ("xml", "text/xml")] * 3, ("text", None), ("binary", None)
        )
        body = s.pick(*[query(s)[1:]] * 8, noise(s, 100, BASE64)) + "&os=Windows 10 Pro" * s.chance(0.03)
        rows.append(posted(row, sent, body, claimed) if posts else row)
    return replace(requests(part, rows), name=name)


def device(s: Stage, part: FlowGroup) -> Payload:
    """A gadget's small client, which names no server in its hello and trusts its maker's own certificates."""
    name = s.pick(names.known, names.known, names.popular, names.rented, names.unlisted)
    if part.port not in (80, 8080):
        secured = secure(
            s, part, s.between(50, 300), "00", s.pick("private", "private", "chain", "chain", "self-signed")
        )
        return replace(secured, name=name, claimed=[None] * s.chance(0.7))
    return replace(application(s, part), name=name)


def app_content(s: Stage, part: FlowGroup) -> Payload:
    """A phone's app fetches pictures and lists, often from addresses that its own servers gave it."""
    agent, headers = s.pick((None, "host,connection,x-client"), ("App/3.1", "host,user-agent,accept-encoding,range"))
    rows = [page_request(s) | {"user_agent": agent, "client_header_names": headers, "referrer": None} for _ in range(9)]
    rows = [row for row in rows if row["method"] == "GET" and ".php" not in str(row["uri"])] or rows[:1]
    return replace(requests(part, rows), name=s.pick(names.bare, names.bare, names.known, names.unlisted))


def secure_resolver(s: Stage, part: FlowGroup) -> Payload:
    name = s.pick("dns.google", "mozilla.cloudflare-dns.com", "dns.quad9.net", None)
    return replace(secure(s, part, 517, s.pick("h2", "h2", "h1")), name=lambda s: name)


def overlay(s: Stage, part: FlowGroup) -> Payload:
    """A VPN, Tor or a remote desktop, to an address that came with its settings."""
    secured = secure(s, part, s.between(200, 520), "00", s.pick("private", "chain"))
    return replace(secured, name=s.pick(names.bare, names.known, names.popular))


def monitor(s: Stage, part: FlowGroup) -> Payload:
    headers = s.pick("host,user-agent,accept,accept-encoding,x-timeout", "host,user-agent,accept", "host,user-agent")
    row = exchange(
        s.pick("/metrics", "/healthz", "/", path(s, 2)), "Monitor/2.4", headers, s.pick("text", "json", None)
    )
    row["server_header_names"] = s.pick(_SERVED, "content-type,content-length")
    return replace(requests(part, [row], most=120), name=s.pick(names.bare, names.bare, names.local))


def installer(s: Stage, part: FlowGroup) -> Payload:
    """A program that a person or an updater fetches."""
    by_hand, ending = s.chance(0.5), s.pick("exe", "exe", "msi", "zip", "cab", "deb", "bin")
    kind = {"exe": "pe", "msi": "ole", "deb": "archive", "bin": "binary"}.get(ending, ending)
    agent, headers = (
        (BROWSER, BROWSER_HEADERS + ",referer")
        if by_hand
        else ("Updater/2.1", s.pick("host,user-agent,accept,range", "host,user-agent,accept"))
    )
    row = exchange(f"{path(s, 6)}-{s.whole(1, 99)}.{ending}", agent, headers, kind)
    row |= {"referrer": "http://www.example.com/" if by_hand else None, "server_header_names": _SERVED + ",etag"}
    name = (
        names.local
        if part.is_inside
        else s.pick(*[names.popular] * 7, *[names.known] * 4, names.rented, names.rented, names.unlisted)
    )
    return replace(requests(part, [row | {"response_content_type": "application/octet-stream"}]), name=name)


def firmware(s: Stage, part: FlowGroup) -> Payload:
    """A gadget fetches its maker's scripts and programs with whatever client it has."""
    agent, kind = s.pick(None, "Wget/1.20", _SCRIPTS[0]), s.pick("elf", "elf", "script", "binary", "gzip")
    rows = [exchange(path(s, 5) + s.pick("", "", ".bin"), agent, "host,user-agent,connection", kind) for _ in range(3)]
    rows = [row | {"server_header_names": _SERVED + ",etag"} for row in rows]
    return replace(requests(part, rows), name=s.pick(names.rented, names.rented, names.known, names.popular))


def intranet_application(s: Stage, part: FlowGroup) -> Payload:
    """A browser at a site's own scripts, with forms, logins and errors, and nothing hostile in them."""
    rows = []
    for _ in range(12):
        referred, uri = s.chance(0.6), path(s) + s.pick(".php", ".aspx", ".jsp", "/") + query(s, 3) * s.chance(0.5)
        headers = BROWSER_HEADERS + ",referer" * referred + s.pick("", ",cookie", ",cookie", ",authorization")
        row = exchange(uri, BROWSER, headers, "html", s.pick(*[200] * 6, 302, 401, 404, 500))
        row["referrer"] = "http://www.example.com/" if referred else None
        state = s.pick("__VIEWSTATE=", "__VIEWSTATE=", "state=") + noise(s, 200, BASE64)
        form = s.pick(query(s)[1:], query(s)[1:], f"user={word(s)}&password={noise(s, 9)}", state)
        rows.append(
            posted(row, "text", form, "application/x-www-form-urlencoded") if s.chance(0.25 * referred) else row
        )
    return replace(requests(part, rows), name=s.pick(names.bare, names.local))


def _implant_client(s: Stage) -> tuple[str | None, str]:
    own = s.pick(word(s), noise(s, 12), s.pick(*_SCRIPTS))
    agent = s.pick(BROWSER, BROWSER, BROWSER, _OLD_BROWSER, _OLD_BROWSER, "Mozilla/5.0", None, None, own, own)
    if agent == BROWSER and s.chance(0.5):  # its author copied a browser's request
        return agent, BROWSER_HEADERS + s.pick("", ",cookie", ",referer,cookie", ",referer,x-requested-with")
    extras = {"accept": 0.5, "connection": 0.8, "cache-control": 0.5, "cookie": 0.25, "accept-encoding": 0.15}
    return agent, ",".join(["host", *["user-agent"] * bool(agent), *(n for n, p in extras.items() if s.chance(p))])


def implant(s: Stage, part: FlowGroup) -> Payload:
    name = names.controller(s, part.is_inside)
    claimed = [names.popular(s)] if name is names.bare and s.chance(0.12) else []
    if part.port in TLS_PORTS or (part.port not in (80, 8080) and s.chance(0.5)):
        certificate = "self-signed" if s.chance(0.9 if name is names.bare else 0.45) else "chain"
        secured = secure(s, part, s.between(90, 520), s.pick(*["00"] * 6, "h1", "h2"), certificate)
        return replace(secured, name=name, claimed=claimed)
    (agent, headers), posts = _implant_client(s), s.pick(0, 0.1, 1, 1)
    script, ending = path(s, 2) + ".php", s.pick("", "/", ".js", ".gif", ".php")
    uris: tuple[Callable[[], str], ...] = (
        lambda: script,
        lambda: script,
        lambda: script + query(s),
        lambda: script + query(s) + "&id=DESKTOP-A1B2C3D" * (len(script) % 2),
        lambda: "/",
        lambda: path(s) + ending,
        lambda: f"/{noise(s, s.whole(4, 180), BASE64)}{ending}",
    )
    uri, kind = s.pick(*uris), s.pick("binary", "binary", "text", "text", "html", None, None)
    status, body = s.pick(*[200] * 6, 404), s.pick(None, None, noise(s, 300, BASE64), "a=" + "%8F%1D" * 30)
    body = s.pick(body, body, body, query(s)[1:] + "&pc=DESKTOP-A1B2C3D" * s.chance(0.5))
    rows = []
    for _ in range(s.pick(1, 1, 3, 20)):
        row = exchange(uri(), agent, headers, kind, status, response_content_type=s.pick("text/html", None))
        row["referrer"] = "http://www.example.com/" if "referer" in headers else None
        row["server_header_names"] = "date,content-type,content-length" if len(script) % 2 else _SERVED
        rows.append(posted(row, "text" if body else "binary", body) if s.chance(posts) else row)
    return replace(requests(part, rows), name=name, claimed=claimed)


def malware_download(s: Stage, part: FlowGroup) -> Payload:
    agent, headers = s.pick(_implant_client(s), _implant_client(s), ("Wget/1.20", "user-agent,accept,host,connection"))
    uri = s.pick(path(s, 2), f"/{noise(s, s.whole(1, 10), BASE64)}") + s.pick(
        ".exe", ".exe", ".dll", ".bin", ".png", ""
    )
    kind = s.pick("elf", "script") if agent == "Wget/1.20" else s.pick("pe", "pe", "pe", "pe", "binary")
    claimed = s.pick("application/octet-stream", "application/x-msdownload", "text/plain", "image/png")
    row = exchange(uri, agent, headers, kind, response_content_type=claimed)
    row["server_header_names"] = _SERVED + ",etag" * s.chance(0.6)
    return replace(requests(part, [row]), name=names.controller(s, part.is_inside))


def address_check(s: Stage, part: FlowGroup) -> Payload:
    row, site = exchange("/", *_implant_client(s), "text"), s.pick(*names.ADDRESS_CHECKS)
    return replace(requests(part, [row]), name=lambda s: site)


def through_proxy(s: Stage, part: FlowGroup) -> Payload:
    """A browser's tunnels, or an implant's requests."""
    if part.label == "botnet":
        plain = implant(s, replace(part, columns=part.columns | {"dst_port": np.full(len(part), 80)}))
        return replace(plain, name=None, claimed=[s.pick(names.throwaway, names.generated, names.dynamic)(s)])
    row = exchange("", BROWSER, "host,proxy-connection,user-agent", None, method="CONNECT")
    sites = [names.site(s) or "" for _ in range(min(len(part), 60))]
    return Payload("http", [Said("http", [row]), *secure(s, part, 517, "h2").said], claimed=sites)


def _own_subject(s: Stage, hostile: bool) -> str:
    """Of a certificate that no authority checked. A maker puts in its name, and an intruder anything."""
    made_up = (
        f"CN={noise(s, 9)},O={noise(s, 12)}",
        f"CN={names.throwaway(s)},O={word(s)}",
        s.pick("O=Internet Widgits Pty Ltd,ST=Some-State", "CN=localhost", "CN=10.1.2.3"),
    )
    plain = (f"CN={word(s)}", f"CN={word(s)} {word(s)},O={word(s)}", f"CN={names.popular(s)},O={word(s)}")
    return s.pick(*made_up) if s.chance(0.75 if hostile else 0.15) else s.pick(*plain)


def secure(s: Stage, part: FlowGroup, hello: float, alpn: str, certificate: str = "chain") -> Payload:
    row: Row = {"service": "tls", "ja4": f"t13d1516{alpn}_{noise(s, 12, HEX)}"}
    flight, hostile = (
        s.between(800, 1600) if certificate == "self-signed" else s.between(2500, 6000),
        part.label == "botnet",
    )
    resumed = [dict(row)] * s.pick(0, 0, 1, 30)  # later sessions show no certificate
    if s.chance(0.5 if certificate == "chain" else 0.75):  # before TLS 1.3, the certificate can be read
        owner = names.throwaway(s) if s.chance(0.8 if hostile else 0.1) else names.popular(s)
        age = s.between(0.1, 40) if hostile and s.chance(0.7) else s.between(2, 700)
        row |= {
            "subject": _own_subject(s, hostile) if certificate == "self-signed" else f"CN={owner}",
            "self_signed": certificate == "self-signed",
            "chain_length": 1 if certificate in ("self-signed", "private") else s.pick(2, 3),
            "sni_matches_cert": None if certificate == "self-signed" else True,
            "not_valid_before_ms": int(EPOCH_MS - age * _DAY),
            "not_valid_after_ms": int(EPOCH_MS + (s.pick(90, 365, 3650) - age * s.chance(0.1)) * _DAY),
        }
        handshake = [hello, -s.pick(flight, flight, 140), s.pick(93, 126, 158, 326), -s.pick(51, 59, 258)]
    else:
        handshake = [max(hello, 250), -flight, s.pick(80, s.between(300, 1500)), -s.between(200, 700)]
    return Payload("tls", [Said("tls", [row, *resumed], 1)], handshake=handshake)
