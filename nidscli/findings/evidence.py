"""Each finding's original packets, checked against the finding's own count."""

from functools import partial
from pathlib import Path

import numpy as np

from nidscli.errors import NidsError
from nidscli.findings.finding import DocumentModel
from nidscli.findings.result import Scan
from nidscli.findings.verdicts import Verdicts
from nidscli.flows.captures.evidence import write_evidence
from nidscli.flows.segments import compact
from nidscli.flows.table import FlowTable, concatenate
from nidscli.progress import Progress


class EvidenceFile(DocumentModel):
    finding: str
    file: str
    sha256: str
    packets: int


def lacks_captures(scan: Scan) -> bool:
    """A case outlives the files that were added to it."""
    return len(scan.captures) < sum(account.packets > 0 for account in scan.inputs)


def collect_evidence(scan: Scan, folder: Path, top: int | None, progress: Progress) -> list[EvidenceFile]:
    """Write ID.pcapng for the `top` worst findings, or for all. One without packets gets no file."""
    if not (findings := scan.findings[:top]) or not scan.captures:
        return []
    flows, groups = _flows_to_match(scan, len(findings))
    paths = [folder / f"{finding.id}.pcapng" for finding in findings]
    written = write_evidence(scan.captures, flows, groups, paths, progress)

    metered = np.flatnonzero((groups >= 0) & ~np.isnan(flows["src2dst_max_ps"]))  # only packets give a largest size
    only_captures = not any(account.records for account in scan.inputs)
    packets, ip_bytes = (
        np.bincount(groups[metered], (flows[f"src2dst_{unit}"] + flows[f"dst2src_{unit}"])[metered], len(findings))
        for unit in ("packets", "bytes")
    )
    for finding, file, *counted in zip(findings, written, packets.astype(int), ip_bytes.astype(int), strict=True):
        found = [file.packets, file.ip_bytes] if file else [0, 0]
        # A flow table from a capture has packet sizes too, so beside logs a finding may truly have no packets.
        if found != counted and not lacks_captures(scan) and (only_captures or 0 < found[0] < counted[0]):
            raise NidsError(
                f"the evidence for {finding.id} would hold {found[0]:,} packets of {found[1]:,} bytes, where the scan"
                f" counted {counted[0]:,} of {counted[1]:,}, so none was written. Did a capture change during the scan?"
            )
    return [
        EvidenceFile(finding=finding.id, file=file.path.name, sha256=file.sha256, packets=file.packets)
        for finding, file in zip(findings, written, strict=True)
        if file
    ]


def _flows_to_match(scan: Scan, findings: int) -> tuple[FlowTable, np.ndarray]:
    """The flows of the first findings with their numbers, and with -1 those that only a VLAN may tell from them."""
    ports = np.any(list(scan.verdicts.map(partial(_ports_in_findings, findings))), axis=0)
    tables, groups = zip(*scan.verdicts.map(partial(_with_ports, ports, findings)), strict=True)
    return concatenate(tables), np.concatenate(groups)


def _both_ports(verdicts: Verdicts) -> np.ndarray:
    return (verdicts.store.column("src_port") ^ verdicts.store.column("dst_port")) & 0xFFFF


def _ports_in_findings(findings: int, verdicts: Verdicts) -> np.ndarray:
    wanted = (verdicts.finding >= 0) & (verdicts.finding < findings)
    return np.bincount(_both_ports(verdicts)[wanted], minlength=1 << 16) > 0


def _with_ports(ports: np.ndarray, findings: int, verdicts: Verdicts) -> tuple[FlowTable, np.ndarray]:
    rows = np.flatnonzero(ports[_both_ports(verdicts)])
    groups = verdicts.finding[rows]
    return compact(verdicts.store.flows_as_read(rows)), np.where(groups < findings, groups, -1)
