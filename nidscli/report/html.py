"""The HTML report of a scan. Its size does not depend on the number of flows."""

from nidscli.report import drawings, words
from nidscli.report.document import FINDINGS_ON_A_PAGE, ScanDocument
from nidscli.report.pages import render_page

MOST_INPUTS = 2000
LONGEST_FILTER = 4000


def scan_page(document: ScanDocument) -> str:
    findings = document.findings[:FINDINGS_ON_A_PAGE]
    return render_page(
        "scan.html",
        document=document,
        summary=document.summary,
        findings=findings,
        linked={finding.id for finding in findings},
        inputs=sorted(document.inputs, key=lambda one: one.complete)[:MOST_INPUTS],
        timeline=drawings.timeline(document),
        graph=drawings.host_graph(document),
        node_size=(drawings.NODE_WIDTH, drawings.NODE_HEIGHT),
        longest_filter=LONGEST_FILTER,
        words=words,
    )
