"""What turns a finding into something to act on: its reasons, its filter and its top edges."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nidscli.findings.edges import describe_edges, top_rows
from nidscli.findings.filters import write_filters
from nidscli.findings.reasons import explain
from nidscli.findings.result import Scan, flows_as_read
from nidscli.findings.traffic import Traffic
from nidscli.findings.what_if import topic_drops
from nidscli.progress import Progress
from nidscli.scoring.scorer import Scorer


def add_details(scan: Scan, listed: Sequence[Traffic], scorer: Scorer, progress: Progress) -> None:
    """Fills in the first findings of `scan`, whose traffic is `listed`."""
    progress("Explaining the findings", 0, None)
    # Naming waits on a child process, which only the main thread can end on Ctrl-C.
    background = ThreadPoolExecutor(1)
    try:
        explained = background.submit(_add_reasons_and_filters, scan, listed, scorer)
        _add_edges(scan, listed, progress)
        explained.result()
    finally:
        background.shutdown(wait=False)


def _add_reasons_and_filters(scan: Scan, listed: Sequence[Traffic], scorer: Scorer) -> None:
    drops = topic_drops(scorer, scan.features, [traffic.rows for traffic in listed])
    filters = write_filters(listed, fragments=any(account.fragments for account in scan.inputs))
    for finding, traffic, its_drops, its_filter in zip(scan.findings, listed, drops, filters, strict=False):
        finding.reasons, finding.drivers = explain(traffic, its_drops, float(scan.scores.score[traffic.rows].mean()))
        finding.filter, finding.filter_exact = its_filter


def _add_edges(scan: Scan, listed: Sequence[Traffic], progress: Progress) -> None:
    score, attention = scan.scores.score, scan.scores.attention
    tops = [top_rows(traffic.rows, score, attention) for traffic in listed]
    rows = np.concatenate(tops)
    flows = flows_as_read(scan.features, rows)
    edges = describe_edges(flows, score[rows], attention[rows])
    if scan.captures or flows.names:
        from nidscli.flows.captures.applications import name_applications

        for row, application in name_applications(scan.captures, flows, np.arange(len(rows)), progress).items():
            edges[row].application, edges[row].server_name = application.name, application.server_name
    for finding, top, end in zip(scan.findings, tops, np.cumsum([len(top) for top in tops]), strict=False):
        finding.top_edges = edges[end - len(top) : end]
