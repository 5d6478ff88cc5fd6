"""Each finding's original packets, with a manifest of hashes."""

from pathlib import Path

from pydantic import Field

from nidscli.files import atomic_files_in
from nidscli.findings.finding import Part
from nidscli.findings.result import Scan, flows_as_read
from nidscli.flows.captures.evidence import write_evidence
from nidscli.progress import Progress
from nidscli.report.document import Input, describe_input, model_stamp
from nidscli.report.envelope import Envelope
from nidscli.report.formats import write_json

MANIFEST = "manifest.json"


class EvidenceFile(Part):
    finding: str
    file: str
    sha256: str
    packets: int


class Manifest(Envelope):
    inputs: list[Input]
    files: list[EvidenceFile]
    without_packets: list[str] = Field(description="Findings in logs or NetFlow, which hold none.")


def save_evidence(scan: Scan, folder: Path, top: int | None, progress: Progress) -> Manifest:
    """For the `top` worst findings, or all. Other files in the folder stay."""
    ids = [finding.id for finding in scan.findings[:top]]
    with atomic_files_in(folder, [account.path for account in scan.inputs]) as drafts:
        files = []
        if ids and scan.captures:
            groups = scan.finding_of_flow()
            groups[groups >= len(ids)] = -1
            paths = [drafts / f"{name}.pcapng" for name in ids]
            written = write_evidence(scan.captures, flows_as_read(scan.features), groups, paths, progress)
            files = [
                EvidenceFile(finding=name, file=file.path.name, sha256=file.sha256, packets=file.packets)
                for name, file in zip(ids, written, strict=True)
                if file
            ]
        saved = {file.finding for file in files}
        manifest = Manifest(
            model=model_stamp(scan),
            inputs=list(map(describe_input, scan.inputs)),
            files=files,
            without_packets=[name for name in ids if name not in saved],
        )
        with (drafts / MANIFEST).open("w") as stream:
            write_json(manifest, stream)
    return manifest
