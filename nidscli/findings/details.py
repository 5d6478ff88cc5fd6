"""What turns a finding into something to act on: its reasons, its filter and its top edges."""

from collections.abc import Sequence

import numpy as np

from nidscli.findings.edges import describe_edges, top_rows
from nidscli.findings.filters import write_filters
from nidscli.findings.reasons import explain
from nidscli.findings.result import Scan, flows_as_read
from nidscli.findings.traffic import Traffic
from nidscli.findings.what_if import topic_drops
from nidscli.flows.streams import Source
from nidscli.progress import Progress
from nidscli.scoring.scorer import Scorer


def add_reasons_and_filters(scan: Scan, listed: Sequence[Traffic], scorer: Scorer) -> None:
    """Fills in the first findings of `scan`, whose traffic is `listed`."""
    drops = topic_drops(scorer, scan.features, [traffic.rows for traffic in listed])
    filters = write_filters(listed, fragments=any(account.fragments for account in scan.inputs))
    for finding, traffic, its_drops, its_filter in zip(scan.findings, listed, drops, filters, strict=False):
        finding.reasons, finding.drivers = explain(traffic, its_drops, float(scan.scores.score[traffic.rows].mean()))
        finding.filter, finding.filter_exact = its_filter


def add_edges(scan: Scan, captures: Sequence[Source], progress: Progress) -> None:
    score, attention = scan.scores.score, scan.scores.attention
    tops = [top_rows(rows, score, attention) for rows in scan.rows[: scan.listed]]
    rows = np.concatenate(tops)
    flows = flows_as_read(scan.features, rows)
    edges = describe_edges(flows, score[rows], attention[rows])
    if captures or flows.names:
        from nidscli.flows.captures.applications import name_applications

        for row, application in name_applications(captures, flows, np.arange(len(rows)), progress).items():
            edges[row].application, edges[row].server_name = application.name, application.server_name
    for finding, top, end in zip(scan.findings, tops, np.cumsum([len(top) for top in tops]), strict=False):
        finding.top_edges = edges[end - len(top) : end]
