"""Scan documents for the views to show."""

from functools import cache

from nidscli.bundled import SAMPLES
from nidscli.findings.pipeline import ScanSettings, scan_inputs
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import open_inputs
from nidscli.report.document import build_document

HOSTILE = '=cmd|"/c calc";@SUM(1)\x1b[2J\x9b31m\r\n\u202e[red]</code><img src=x onerror=document.title=1>{{7*7}}'


@cache
def _sample(model):
    read = open_inputs([str(SAMPLES / "attacks.pcap")], ReadOptions(hash_inputs=True))
    return build_document(scan_inputs(read, ScanSettings(model=str(model))))


def sample_document(model):
    return _sample(model).model_copy(deep=True)


def hostile_document(model):
    """With HOSTILE in every text that comes from a capture, a file's name or a model."""
    document = sample_document(model)
    source = document.inputs[0]
    source.path = document.model.name = HOSTILE
    source.problems, source.notes, source.skipped = [HOSTILE], [HOSTILE], {HOSTILE: 1}
    for finding in document.findings:
        finding.attack_class = finding.title = HOSTILE
        for edge in finding.top_edges:
            edge.server_name = edge.application = HOSTILE
    return document
