"""The one typed result of a scan. Every output is a view of it."""

from collections import Counter
from datetime import datetime

import numpy as np
from pydantic import Field

from nidscli.findings.allow import Hidden
from nidscli.findings.finding import SEVERITIES, Finding, Host, Part, Severity, moment
from nidscli.findings.hosts import rank_hosts
from nidscli.findings.result import Scan
from nidscli.flows.accounting import InputAccount
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING
from nidscli.report.envelope import Envelope, ModelStamp
from nidscli.text import amount, encodable

FINDINGS_ON_A_PAGE = 300  # of the HTML report
_TIME_STEPS = 120
_ONE_SIDED_FLOWS = 100  # this many flows without one reply are more likely a half of the traffic than all of it


class Input(Part):
    path: str
    sha256: str | None = Field(description="Of the file as stored; null if it could not be read.")
    format: str
    meter: str | None = Field(description="For a capture: nfstream or compiled.")
    complete: bool
    packets: int = Field(description="IP packets that are in flows.")
    records: int = Field(description="Log rows or NetFlow records that are in flows.")
    flows: int = Field(description="Flows that began in this input.")
    skipped: dict[str, int] = Field(description="By reason, harmless ones such as ARP included.")
    repaired: dict[str, int]
    problems: list[str] = Field(description="Each way in which traffic went unread.")
    notes: list[str]


class Summary(Part):
    """Its counts are exact, whatever --top leaves out, and cover the period that --since and --until choose."""

    verdict: str
    complete: bool = Field(description="All input was read.")
    findings: int
    by_severity: dict[Severity, int]
    flows: int
    attack_flows: int
    packets: int
    hosts: int
    first_seen: datetime | None
    last_seen: datetime | None
    flows_outside_period: int
    allowed: list[Hidden] = Field(description="What each rule of --allow hid.")
    limits: list[str] = Field(description="What this input does not let the model see.")


class Activity(Part):
    """Flows by the time at which they began, in even steps from `summary.first_seen`."""

    step_ms: int
    flows: list[int]
    attack_flows: list[int]


class ScanDocument(Envelope):
    """The result of `nids scan --format json`. Times are UTC."""

    inputs: list[Input]
    summary: Summary
    findings: list[Finding] = Field(description="Worst first.")
    hosts: list[Host] = Field(description="The hosts to look at first.")
    activity: Activity | None


def build_document(scan: Scan) -> ScanDocument:
    table, inside = scan.features.table, scan.in_period
    starts, ends = table[FIRST_SEEN][inside], table[LAST_SEEN][inside]
    timed = starts != MISSING
    first, last = (int(starts[timed].min()), int(max(starts.max(), ends.max()))) if timed.any() else (MISSING, MISSING)
    seen = np.zeros(len(table.hosts) + 1, bool)
    seen[table["src_ip"][inside]] = seen[table["dst_ip"][inside]] = True
    severities = Counter(finding.severity for finding in scan.findings)
    summary = Summary(
        verdict="",
        complete=all(account.complete for account in scan.inputs),
        findings=len(scan.findings),
        by_severity={severity: severities[severity] for severity in reversed(SEVERITIES)},
        flows=len(starts),
        attack_flows=sum(finding.flows for finding in scan.findings),
        packets=sum(int(table[f"{way}_packets"][inside].clip(0).sum()) for way in ("src2dst", "dst2src")),
        hosts=int(seen[:-1].sum()),
        first_seen=moment(first),
        last_seen=moment(last),
        flows_outside_period=len(table) - len(starts),
        allowed=scan.hidden,
        limits=_limits(scan),
    )
    hosts = rank_hosts(scan.findings)
    summary.verdict = _verdict(summary, hosts)
    activity = None
    if timed.any():
        step_ms = (last - first) // _TIME_STEPS + 1
        steps = (starts[timed] - first) // step_ms
        attacks = steps[scan.finding_of_flow()[inside][timed] >= 0]
        every, hostile = (np.bincount(some, minlength=_TIME_STEPS).tolist() for some in (steps, attacks))
        activity = Activity(step_ms=step_ms, flows=every, attack_flows=hostile)
    return ScanDocument(
        model=model_stamp(scan),
        inputs=[describe_input(account) for account in scan.inputs],
        summary=summary,
        findings=scan.findings[: scan.listed],
        hosts=hosts,
        activity=activity,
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
        flows=account.flows,
        skipped=dict(sorted((+account.skipped).items())),
        repaired=dict(sorted((+account.repaired).items())),
        problems=list(map(encodable, account.problems)),
        notes=list(map(encodable, account.notes)),
    )


def _verdict(summary: Summary, hosts: list[Host]) -> str:
    flows = amount(summary.flows, "flow")
    if summary.findings:
        counts = ", ".join(f"{count:,} {severity}" for severity, count in summary.by_severity.items() if count)
        verdict = f"{amount(summary.findings, 'finding')} ({counts})."
        verdict += "".join([f" Look first at {host.address}." for host in hosts if host.home][:1])
        return verdict if summary.complete else f"{verdict} INCOMPLETE: part of the input could not be read."
    if not summary.complete:
        verdict = f"INCOMPLETE: part of the input could not be read. No findings in the {flows} that could."
    elif summary.flows:
        verdict = f"No findings in {flows}. All input was read."
    elif summary.flows_outside_period:
        verdict = f"Nothing to judge: none of the {amount(summary.flows_outside_period, 'flow')} is in the period."
    else:
        verdict = "Nothing to judge: the input holds no IP traffic."
    hidden = sum(rule.findings for rule in summary.allowed)
    return f"{verdict} The allow-list hid {amount(hidden, 'finding')}." if hidden else verdict


def _limits(scan: Scan) -> list[str]:
    table = scan.features.table
    if not len(table):
        return []
    limits = {
        "The input has no addresses, so each flow was judged alone.": (table["src_ip"] == MISSING).all(),
        "The input has no times, so rates and beacons could not be seen.": (table[FIRST_SEEN] == MISSING).all(),
        "The input is sampled, so an attack of few packets may have left no trace.": (table["sampling_rate"] > 1).any(),
        "No flow has a reply. If only one direction was recorded, ordinary traffic can look like a scan or a flood.": (
            len(table) >= _ONE_SIDED_FLOWS and (table["dst2src_packets"] == 0).all()
        ),
    }
    return [limit for limit, applies in limits.items() if applies]


def json_schema() -> dict[str, object]:
    schema = ScanDocument.model_json_schema(mode="serialization")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
