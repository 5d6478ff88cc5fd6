"""Scan documents for the views to show."""

from dataclasses import is_dataclass, replace
from functools import cache

from nidscli.bundled import SAMPLES
from nidscli.findings.finding import Event, File, Indicators, Login
from nidscli.findings.overview import Usage
from nidscli.findings.pipeline import ScanSettings, scan_inputs
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import open_inputs
from nidscli.report.document import build_document

HOSTILE = '=cmd|"/c calc";@SUM(1)\x1b[2J\x9b31m\r\n\u202e[red]</code><img src=x onerror=document.title=1>{{7*7}}'


@cache
def _sample(model):
    read = open_inputs([str(SAMPLES / "attacks.pcap")], ReadOptions(hash_inputs=True))
    return build_document(scan_inputs(read, ScanSettings(model=str(model), detectors=())))


def sample_document(model):
    return _sample(model)


def changed(part, **fields):
    return replace(part, **fields) if is_dataclass(part) else part.model_copy(update=fields)


def hostile_document(model):
    """With HOSTILE in every text that comes from a capture, a file's name or a model."""
    document, texts = sample_document(model), [HOSTILE]
    known = {"names": texts, "macs": texts, "users": texts}
    details = {
        "attack_class": HOSTILE,
        "title": HOSTILE,
        "reasons": texts,
        "accounts": texts,
        "indicators": Indicators(domains=["evil.example"], urls=["http://evil.example/<b>"]),
        "events": [Event(type="http", time=None, src_ip=None, dst_ip=None, uri=HOSTILE, answers=texts)],
        "files": [
            File(time=None, server=HOSTILE, name=HOSTILE, kind="pe", size=1, sha256=None, upload=False, in_finding=True)
        ],
        "successful_logins": [
            Login(host="10.0.0.1", user=HOSTILE, time=None, source=None, service=None, inferred=False)
        ],
    }

    def hostile(finding):
        edges = [changed(edge, server_name=HOSTILE, application=HOSTILE) for edge in finding.top_edges]
        return changed(
            finding, **details, top_edges=edges, servers=[changed(one, names=texts) for one in finding.servers]
        )

    return changed(
        document,
        model=changed(document.model, name=HOSTILE),
        inputs=[changed(document.inputs[0], path=HOSTILE, problems=texts, notes=texts, skipped={HOSTILE: 1})],
        findings=list(map(hostile, document.findings)),
        leads=list(map(hostile, document.leads)),
        hosts=[changed(host, **known) for host in document.hosts],
        overview=changed(
            document.overview,
            hosts=[changed(host, **known) for host in document.overview.hosts],
            names=[Usage(name=HOSTILE, flows=1, bytes=1)],
        ),
    )
