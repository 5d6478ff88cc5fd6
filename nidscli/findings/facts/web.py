"""The telling requests of a web attack, its tool, and the replies that stood out."""

import re
from typing import Any
from urllib.parse import unquote

import numpy as np

from nidscli.features.protocols.injection import injections
from nidscli.features.protocols.marks import COLUMN_OF
from nidscli.features.protocols.text import Texts
from nidscli.findings.facts.told import Told, first_of_each_value, some
from nidscli.findings.tallies import is_among, tally
from nidscli.findings.traffic import Site, Traffic
from nidscli.protocols.redaction import redacted_uri
from nidscli.store.events import EventSet
from nidscli.tasks.keyed import mix
from nidscli.text import amount, listing, shortened, size

_INJECTED = {
    "sql": "SQL",
    "script": "a script for browsers",
    "traversal": "a path that leaves the site",
    "shell": "a shell command",
    "code": "code for the server",
}
# The products that every browser names. Any other in an agent string is the program's own name.
_BROWSER_WORDS = re.compile(
    r"(Mozilla|AppleWebKit|Chrome|Chromium|Safari|Gecko|Firefox|Iceweasel|Version|Mobile|Edge?|OPR|Opera|Presto|Trident|"
    r"Ubuntu|Mint|Fedora|Debian|rv|CLR|Build)\b"
)
_PRODUCT = re.compile(r"\b[A-Za-z][\w.-]{1,40}/v?\d[\w.#-]{0,30}")
_MANY, _RARE = 10, 0.2  # a reply stands out only among so many, and if no more than this share is like it
_PLACES = ("uri", "request_body", "user_agent")
_LARGER, _EXAMPLES, _LONGEST_EXAMPLES = 3, 3, 300
_SELDOM = 0.2  # a URL that no more than this share ask for is only an example


def request_line(request: dict[str, Any], with_host: bool = False) -> str:
    """GET /login.php?id=1 (200, 4.1 kB)"""
    uri = unquote(redacted_uri(request.get("uri") or ""), errors="backslashreplace")
    if with_host and uri.startswith("/"):
        uri = (request.get("host") or "") + uri
    length = request.get("response_body_len")
    reply = [str(request["status_code"]), *([size(length)] if length else [])] if request.get("status_code") else []
    return f"{shortened(request.get('method') or '?', 20)} {shortened(uri, 120)} ({', '.join(reply) or 'no reply'})"


def request_lines(requests: EventSet, most: int, with_host: bool = False) -> str:
    records = requests[:most].records("method", "host", "uri", "status_code", "response_body_len")
    return "; ".join(request_line(request, with_host) for request in records)


def tell_tool(http: EventSet) -> list[str]:
    """An agent string that is not a browser's."""
    tools: dict[str, None] = {}
    for agent in list(http.tally("user_agent"))[:50]:
        if not agent.startswith(("Mozilla/", "Opera/")):
            tools[agent] = None
        elif products := [product for product in _PRODUCT.findall(agent) if not _BROWSER_WORDS.match(product)]:
            tools[products[0]] = None
        elif "compatible;" in agent and "MSIE" not in agent:
            tools[agent] = None
    return [f"The client calls itself {some(tools, 2, 80)}."] * bool(tools)


def tell_requests(traffic: Traffic) -> Told:
    if not (http := traffic.events("http")):
        return Told()
    if traffic.kind.name != "webattack" and len(http) < _SELDOM * len(traffic):  # strays, which explain nothing
        return Told()
    if http.matches("uri", "^/wsman").all():
        return _tell_remote_management(http)
    told, hostile = Told(), np.zeros(len(http), bool)
    known = traffic.site.cached(_injections)
    in_uris, in_bodies, in_agents = ({kind: is_among(http.ids, ids) for kind, ids in place.items()} for place in known)
    found = {kind: in_uris[kind] | in_bodies[kind] | in_agents[kind] for kind in in_uris}
    status = http.numbers("status_code")
    for kind in sorted(found, key=lambda kind: -found[kind].sum())[:2]:
        if count := int(found[kind].sum()):
            visible = found[kind] & in_uris[kind] if in_uris[kind].any() else found[kind]
            example = _best_answered(http[visible & (status // 100 == 2)]) or http[visible][:1]
            place = "" if in_uris[kind].any() else " in the body" if in_bodies[kind].any() else " in the agent string"
            held = f"{amount(count, 'request')} held {_INJECTED.get(kind, kind)}{place}"
            lines = request_lines(example, _EXAMPLES)
            lines = request_lines(example, 1) if len(lines) > _LONGEST_EXAMPLES else lines
            told.reasons.append(f"{held}{', such as' if count > 1 else ':'} {lines}.")
            told.events.append(example)
        hostile |= found[kind]
    told.reasons += [_replies(http, status)] * (len(http) > 1) + tell_tool(http)
    told.reasons += _uploads(traffic, http)
    if standing_out := _standing_out(http, status):
        told.reasons.append(
            f"Unlike the other replies: {request_lines(standing_out, 3)}{_more(len(standing_out) - 3)}."
        )
        told.events.append(standing_out[:3])
    elif not hostile.any():
        uris = http.tally("uri")
        commonest = http.where("uri", list(uris)[:1])
        which = "The" if len(http) == 1 else "The commonest" if len(commonest) > _SELDOM * len(http) else "One"
        told.reasons.append(f"{which} request was {request_lines(commonest or http, 1)}.")
    told.events.append(first_of_each_value(http[hostile] or http, "uri"))
    return told


def _tell_remote_management(http: EventSet) -> Told:
    purpose = "to run PowerShell" if http.matches("uri", "PSVersion").any() else "as for running commands"
    accepted = int((http.numbers("status_code") == 200).sum())
    reason = f"It sent {amount(len(http), 'WinRM request')}, {purpose}; {accepted:,} succeeded."
    return Told([reason], [http[:2]], ["T1021.006"])


def _uploads(traffic: Traffic, http: EventSet) -> list[str]:
    """A form that carried a file is how a web shell usually arrives."""
    if not traffic.kind.break_in or not (forms := http[http.matches("request_content_type", "^multipart/form-data")]):
        return []
    forms = forms[forms.numbers("status_code") // 100 != 4] or forms
    return [f"It uploaded through a form: {request_lines(first_of_each_value(forms, 'uri'), 2)}."]


def _best_answered(requests: EventSet) -> EventSet:
    """Of different URLs, those with the largest replies, which are the likeliest to have got something out."""
    requests = first_of_each_value(requests, "uri")
    return requests[np.sort(np.argsort(-requests.numbers("response_body_len"), kind="stable")[:_EXAMPLES])]


def _injections(site: Site) -> list[dict[str, np.ndarray]]:
    """For the URI, the body and the agent: the ids of the requests that hold each kind, in flows known to have some."""
    http = site.store.events("http", flow=np.flatnonzero(site.features.protocol[:, COLUMN_OF["injections"]]))
    places = {name: injections(Texts.of(http.column(name))) if http else {} for name in _PLACES}
    if measured := site.store.events("measured"):  # a case has masked the requests, and noted what they held
        ours, noted = (mix(some.numbers("flow"), some.numbers("time_ms")) for some in (http, measured))
        for name, place in places.items():
            for kind in place:
                place[kind] = place[kind] | np.isin(ours, noted[measured.matches("feature", f"^{name}:{kind}$")])
    return [{kind: http.ids[found] for kind, found in place.items()} for place in places.values()]


def _more(count: int) -> str:
    return f"; and {count:,} more" if count > 0 else ""


def _replies(http: EventSet, status: np.ndarray) -> str:
    codes, counts = tally(status)
    uris = len(http.tally("uri"))
    made = f"It made {amount(len(http), 'request')}" + (f" for {uris:,} different URLs" if 1 < uris < len(http) else "")
    if not len(codes):
        return f"{made}, and no reply was seen."
    if counts[0] == len(http):
        return f"{made}, all answered with status {codes[0]}."
    silent = f"; {len(http) - counts.sum():,} got no reply" * bool(counts.sum() < len(http))
    answers = [
        f"{code} ({f'{count:,} times' if count > 1 else 'once'})"
        for code, count in zip(codes[:4], counts, strict=False)
    ]
    return f"{made}, answered with status {listing(answers, len(codes))}{silent}."


def _standing_out(http: EventSet, status: np.ndarray) -> EventSet:
    """Successes among failures first, then server errors, then replies far larger than the usual one."""
    answered, length = status > 0, http.numbers("response_body_len")
    if answered.sum() < _MANY:
        return http[:0]
    large = (status // 100 == 2) & (length > _LARGER * max(np.median(length[answered]), 100))
    for kind in (status // 100 == 2, status // 100 == 3, status // 100 == 5, large):
        if 0 < kind.sum() <= _RARE * answered.sum():
            return first_of_each_value(http[kind], "uri")
    return http[:0]
