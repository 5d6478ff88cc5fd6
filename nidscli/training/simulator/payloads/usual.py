"""What a flow carries when its story does not say: the usual thing for its port and its label."""

from nidscli.flows.table import ICMP, TCP, UDP
from nidscli.training.simulator.payloads import dns, services, web, web_attacks
from nidscli.training.simulator.stage import FlowGroup, Payload, Speaker, Stage

_WEB_PORTS = (80, 8080, 3128, 9100, 9182, 9200)


def usual_speaker(s: Stage, part: FlowGroup) -> Speaker:
    protocol, port, label = part.columns["protocol"][0], part.port, part.label
    is_web = protocol == TCP and port in (*_WEB_PORTS, *web.TLS_PORTS)
    if protocol == ICMP or (label in ("scan", "dos", "ddos") and not is_web):
        return _nameless
    if port == 53:
        return {"tunnel": dns.tunnel, "botnet": dns.generated}.get(label, dns.everyday)
    if label == "bruteforce":
        return web_attacks.login_guesses if is_web else services.refused
    if label == "webattack":
        return web_attacks.scanner
    if label in ("dos", "ddos"):
        return web_attacks.flood
    if port in (135, 445):
        return services.windows_routine
    if port in services.SERVICE_OF_PORT:
        return services.admitted
    if protocol == UDP and port == 443:
        return _quic
    if is_web or (protocol == TCP and s.chance(0.5 if label == "botnet" else 0.3)):
        return web.implant if label == "botnet" else web.application
    return services.unknown


def _nameless(s: Stage, part: FlowGroup) -> Payload:
    return Payload(None, first_bytes=services.unknown(s, part).first_bytes)


def _quic(s: Stage, part: FlowGroup) -> Payload:
    secure = web.browser(s, part)
    return Payload("quic", secure.said, secure.name)
