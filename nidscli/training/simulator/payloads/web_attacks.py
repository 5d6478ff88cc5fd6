"""Requests that attack a web application: harmless outlines of each kind, which only have to be measured."""

from dataclasses import replace
from urllib.parse import quote

from nidscli.robustness.disguises import BROWSER, BROWSER_HEADERS
from nidscli.training.simulator.payloads import names
from nidscli.training.simulator.payloads.names import BASE64, noise, word
from nidscli.training.simulator.payloads.web import (
    TLS_PORTS,
    Row,
    application,
    exchange,
    page_request,
    path,
    posted,
    requests,
)
from nidscli.training.simulator.stage import FlowGroup, Payload, Said, Stage

_INJECTIONS = (
    (
        "{n}' OR '{n}'='{n}",
        "{n} UNION SELECT {word},{n}-- ",
        "{n} AND ascii(substr({word},{n},1))>{n}",
        "{n}' AND sleep(5)#",
    ),
    ("<script>alert({n})</script>", '"><img src={n} onerror={word}()>'),
    ("../../../../etc/passwd", "../../../{word}.ini"),
    ("{n};id", "{n}|cat {word}", "$(wget {word})"),
    ("${{jndi:{word}}}", "<?php {word}({n}); ?>", "eval({word})"),
)
_PROBED = ("/.env", "/.git/config", "/phpmyadmin/", "/wp-login.php", "/backup.sql", "/manager/html")
_FORM = "application/x-www-form-urlencoded"


def _client(s: Stage, by_hand: float) -> tuple[str, str]:
    if s.chance(by_hand):
        return BROWSER, BROWSER_HEADERS + s.pick("", ",cookie", ",referer,cookie")
    agent = s.pick(BROWSER, f"{word(s)}/1.{s.whole(1, 9)}", "Mozilla/5.0")
    return agent, s.pick(
        "host,user-agent,accept", "host,user-agent,accept,accept-encoding,connection", "host,user-agent"
    )


def _injected(s: Stage, client: tuple[str, str], target: str, kinds: tuple[str, ...], place: str) -> Row:
    text = s.pick(*kinds).format(n=s.whole(1, 120), word=word(s))
    row = exchange(target, *client, "html", s.pick(*[200] * 5, 500, 404, 302))
    row["referrer"] = "http://www.example.com/" if "referer" in client[1] else None
    if place == "body":
        return posted(row, "text", f"{word(s)}={quote(text)}", _FORM)
    return row | ({"user_agent": text} if place == "agent" else {"uri": f"{target}?id={quote(text)}"})


def _served(s: Stage, part: FlowGroup, rows: list[Row], most: int = 12) -> Payload:
    if part.port in TLS_PORTS:
        return application(s, part)
    return replace(requests(part, rows, most), name=s.pick(names.bare, names.bare, names.local, names.unlisted))


def scanner(s: Stage, part: FlowGroup) -> Payload:
    client, injecting, target = _client(s, 0.1), s.pick(0, 0, 0.2, 0.9, 1), path(s, 2) + s.pick(".php", ".asp", "")
    kinds, missing = s.pick(_INJECTIONS[0], _INJECTIONS[0], sum(_INJECTIONS, ())), s.pick(*[404] * 6, 403, 302)

    def guess() -> Row:
        uri = s.pick(*_PROBED) if s.chance(0.1) else path(s, 2) + s.pick("", "", "/", ".php", ".txt")
        return exchange(uri, *client, "html", 200 if s.chance(0.05) else missing)

    rows = [_injected(s, client, target, kinds, "uri") if s.chance(injecting) else guess() for _ in range(150)]
    return _served(s, part, rows, most=60)


def exploit(s: Stage, part: FlowGroup) -> Payload:
    """A few crafted requests, among those for the page that they attack."""
    client, target = _client(s, 0.5), path(s) + s.pick(".php", ".php", ".jsp", ".action", "/")
    kinds, place = s.pick(*_INJECTIONS), s.pick("uri", "uri", "uri", "body", "body", "agent")
    rows = [_injected(s, client, target, kinds, place) for _ in range(s.whole(1, 8))]
    if s.chance(0.12):
        upload = f'--x\r\nContent-Disposition: form-data; name="file"; filename="{word(s)}.php"'
        rows = [posted(exchange(target, *client, "html"), "text", upload, "multipart/form-data")]
    beside = [page_request(s) for _ in range(s.pick(0, 0, 1, 4) * int(part.rounds.min() > 4))]
    return _served(s, part, rows + beside)


def web_shell(s: Stage, part: FlowGroup) -> Payload:
    client, shell = _client(s, 0.55), path(s, 2) + s.pick(".php", ".jsp", ".aspx")
    bodies = (
        noise(s, 400, BASE64),
        f"{word(s)}={noise(s, 400, BASE64)}",
        f'{{"{word(s)}":"{s.pick("yv66vg", "")}{noise(s, 400, BASE64)}"}}',
        f"x=eval(base64_decode({noise(s, 90, BASE64)}))",
    )
    row = exchange(shell, *client, s.pick("text", "text", "binary"), response_content_type="text/html")
    row["referrer"] = "http://www.example.com/" if "referer" in client[1] else None
    if s.chance(0.2):
        return _served(s, part, [row | {"uri": f"{shell}?cmd={command}"} for command in ("whoami", "ls", "pwd")])
    body = s.pick(*bodies)
    return _served(s, part, [posted(row, "json" if body[0] == "{" else "text", body, _FORM)])


def login_guesses(s: Stage, part: FlowGroup) -> Payload:
    client, target = _client(s, 0.1), s.pick("/login", "/login.php", "/wp-login.php", path(s))
    if s.chance(0.4):
        row = exchange(target, client[0], client[1] + ",authorization", "html", 401)
        refusal = Said("login", [{"service": "http", "user": "admin", "success": False, "cleartext": True}])
        served = _served(s, part, [row])
        return replace(served, said=[*served.said, refusal])
    row = exchange(target, *client, "html", s.pick(200, 200, 302, 401))
    return _served(s, part, [posted(row, "text", f"user=admin&password={noise(s, 8)}", _FORM)])


def flood(s: Stage, part: FlowGroup) -> Payload:
    client, varied = _client(s, 0.1), s.chance(0.5)
    rows = [exchange("/" + f"?{noise(s, 8, BASE64)}" * varied, *client, "html") for _ in range(100 if varied else 1)]
    if not part.script[:, :, 2].any():  # the requests never end
        rows = [row | {"status_code": None, "response_kind": None, "server_header_names": None} for row in rows]
    return _served(s, part, rows, most=1)
