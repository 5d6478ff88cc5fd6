"""The HTML report of a scan. Its size does not depend on the number of flows."""

from collections.abc import Sequence

from nidscli.findings.finding import Finding
from nidscli.findings.titles import FAINT
from nidscli.report import drawings, words
from nidscli.report.document import FINDINGS_ON_A_PAGE, ScanDocument, looked_for
from nidscli.report.pages import render_page

MOST_INPUTS = 1000
MOST_ROWS = 5000
LONGEST_FILTER = 2000


def scan_page(document: ScanDocument, every: Sequence[Finding] = ()) -> str:
    """`every` are the findings for the table, if those are more than the document explains."""
    findings, rows = document.findings[:FINDINGS_ON_A_PAGE], (every or document.findings)[:MOST_ROWS]
    likely = {lead.id for lead in document.leads if lead.confidence >= FAINT}
    return render_page(
        "scan.html",
        document=document,
        summary=document.summary,
        findings=findings,
        rows=rows,
        indicators=_indicators(document.findings),
        hosts={host.address: host for host in document.hosts},
        suspects=[host for host in document.hosts if host.timeline or likely.intersection(host.leads)],
        linked={finding.id for finding in (*findings, *document.leads)},
        inputs=sorted(document.inputs, key=lambda one: one.complete)[:MOST_INPUTS],
        timeline=drawings.timeline(document),
        graph=drawings.host_graph(document),
        node_size=(drawings.NODE_WIDTH, drawings.NODE_HEIGHT),
        longest_filter=LONGEST_FILTER,
        looked_for=looked_for(document.summary),
        zone=words.zone(document),
        words=words,
    )


def _indicators(findings: Sequence[Finding]) -> list[tuple[str, str, str]]:
    """The kind, the value and the worst finding of each."""
    kinds = {"addresses": "address", "domains": "domain", "urls": "URL", "sha256": "SHA-256"}
    worst: dict[tuple[str, str], str] = {}
    for finding in findings[:FINDINGS_ON_A_PAGE]:
        for kind, values in finding.indicators:
            for value in values:
                worst.setdefault((kinds[kind], value), finding.id)
    return [(*key, finding) for key, finding in worst.items()][: MOST_ROWS // 5]
