"""The manifest of a folder of evidence: the hashes of each finding's packets, and of the inputs."""

from pydantic import Field

from nidscli.findings.evidence import EvidenceFile
from nidscli.findings.result import Scan
from nidscli.report.document import Input, describe_input, model_stamp
from nidscli.report.envelope import Envelope


class Manifest(Envelope):
    inputs: list[Input]
    files: list[EvidenceFile]
    without_packets: list[str] = Field(description="Findings in logs or NetFlow, or without an IP flow.")


def evidence_manifest(scan: Scan, files: list[EvidenceFile], top: int | None) -> Manifest:
    saved = {file.finding for file in files}
    return Manifest(
        model=model_stamp(scan),
        inputs=list(map(describe_input, scan.inputs)),
        files=files,
        without_packets=[finding.id for finding in scan.findings[:top] if finding.id not in saved],
    )
