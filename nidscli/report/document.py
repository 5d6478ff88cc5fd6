"""The one typed result of a scan. Every output is a view of it."""

from collections import Counter
from datetime import datetime

from pydantic import Field

from nidscli.findings.allow import Hidden
from nidscli.findings.classes import attack_class
from nidscli.findings.finding import SEVERITIES, DocumentModel, Finding, Host, Severity, moment
from nidscli.findings.overview import Activity, Overview
from nidscli.findings.result import Scan
from nidscli.flows.accounting import InputAccount
from nidscli.report.envelope import Envelope, ModelStamp
from nidscli.text import amount, encodable, listing

FINDINGS_ON_A_PAGE = 200  # that the HTML report gives in full


class Input(DocumentModel):
    path: str
    sha256: str | None = Field(description="Of the file as stored; null if it could not be read.")
    format: str
    meter: str | None = Field(description="For a capture: nfstream or compiled.")
    complete: bool
    packets: int = Field(description="IP packets that are in flows.")
    records: int = Field(description="Log rows or NetFlow records that are in flows.")
    protocol_rows: int = Field(description="Log rows that tell what was said in a flow, as in Zeek's dns.log.")
    flows: int = Field(description="Flows that began in this input.")
    duplicates: int = Field(description="Of the skipped packets or rows, those whose traffic is counted elsewhere.")
    zone_unknown: bool = Field(description="Its times have no zone, and are given as if they were UTC.")
    aside: str | None = Field(description="What the file was recognised as, if that adds no traffic.")
    skipped: dict[str, int] = Field(description="By reason, harmless ones such as ARP included.")
    repaired: dict[str, int]
    problems: list[str] = Field(description="Each way in which traffic went unread.")
    notes: list[str]


class Summary(DocumentModel):
    """Its counts are exact, whatever --top leaves out, and cover the period that --since and --until choose."""

    verdict: str
    complete: bool = Field(description="All input was read.")
    looked_for: list[str] = Field(description="The model's classes.")
    findings: int
    by_severity: dict[Severity, int]
    flows: int
    attack_flows: int
    packets: int
    hosts: int
    first_seen: datetime | None
    last_seen: datetime | None
    zone_unknown: bool = Field(description="Some times had no zone, so their Z does not mean UTC.")
    flows_outside_period: int
    allowed: list[Hidden] = Field(description="What each rule of --allow hid.")
    limits: list[str] = Field(description="What this input does not let the model see.")


class ScanDocument(Envelope):
    """The result of `nids scan --format json`. Times are UTC, unless `summary.zone_unknown`."""

    inputs: list[Input]
    summary: Summary
    findings: list[Finding] = Field(description="Worst first.")
    leads: list[Finding] = Field(description="Unproven: the most suspect things that are not findings, best first.")
    hosts: list[Host] = Field(description="The hosts to look at first, then those of the leads.")
    overview: Overview
    activity: Activity | None


def build_document(scan: Scan) -> ScanDocument:
    severities = Counter(finding.severity for finding in scan.findings)
    summary = Summary(
        verdict="",
        complete=all(account.complete for account in scan.inputs),
        looked_for=list(scan.model.description.classes),
        findings=len(scan.findings),
        by_severity={severity: severities[severity] for severity in reversed(SEVERITIES)},
        flows=scan.extent.flows,
        attack_flows=sum(finding.flows for finding in scan.findings),
        packets=scan.extent.packets,
        hosts=scan.extent.hosts,
        first_seen=moment(scan.extent.first_ms),
        last_seen=moment(scan.extent.last_ms),
        zone_unknown=any(account.zone_unknown for account in scan.inputs),
        flows_outside_period=scan.extent.flows_outside_period,
        allowed=scan.hidden,
        limits=scan.limits,
    )
    return ScanDocument(
        model=model_stamp(scan),
        inputs=[describe_input(account) for account in scan.inputs],
        summary=summary.model_copy(update={"verdict": _verdict(summary, scan.hosts)}),
        findings=scan.findings[: scan.listed],
        leads=scan.leads,
        hosts=scan.hosts,
        overview=scan.overview,
        activity=scan.activity,
    )


def model_stamp(scan: Scan) -> ModelStamp:
    return ModelStamp(name=scan.model.description.name, sha256=scan.model.sha256, provider=scan.provider)


def describe_input(account: InputAccount) -> Input:
    return Input(
        path=encodable(account.path),
        sha256=account.sha256,
        format=account.format,
        meter=account.meter,
        complete=account.complete,
        packets=account.packets,
        records=account.records,
        protocol_rows=account.protocol_rows,
        flows=account.flows,
        duplicates=account.duplicates,
        zone_unknown=account.zone_unknown,
        aside=account.aside,
        skipped=dict(sorted((+account.skipped).items())),
        repaired=dict(sorted((+account.repaired).items())),
        problems=list(map(encodable, account.problems)),
        notes=list(map(encodable, account.notes)),
    )


def looked_for(summary: Summary) -> str:
    return listing([attack_class(name).noun for name in summary.looked_for])


def _verdict(summary: Summary, hosts: list[Host]) -> str:
    flows, sought = amount(summary.flows, "flow"), f"The model looked for {looked_for(summary)}."
    if summary.findings:
        counts = ", ".join(f"{count:,} {severity}" for severity, count in summary.by_severity.items() if count)
        verdict = f"{amount(summary.findings, 'finding')} ({counts})."
        verdict += "".join([f" Look first at {host.address}." for host in hosts if host.home and host.timeline][:1])
        return verdict if summary.complete else f"{verdict} INCOMPLETE: part of the input could not be read."
    if not summary.complete:
        verdict = f"INCOMPLETE: part of the input could not be read. No findings in the {flows} that could. {sought}"
    elif summary.flows:
        verdict = f"No findings in {flows}. All input was read. {sought}"
    elif summary.flows_outside_period:
        verdict = f"Nothing to judge: none of the {amount(summary.flows_outside_period, 'flow')} is in the period."
    else:
        verdict = "Nothing to judge: the input is empty of IP traffic. Check the tap or the capture filter."
    hidden = sum(rule.findings for rule in summary.allowed)
    return f"{verdict} The allow-list hid {amount(hidden, 'finding')}." if hidden else verdict


def json_schema() -> dict[str, object]:
    schema = ScanDocument.model_json_schema(mode="serialization")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
