"""A scan of new inputs with all that a case holds, which tells only what the case has not told before."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nidscli.case.adding import Added, add_inputs
from nidscli.case.trimming import trim
from nidscli.findings.allow import read_rules
from nidscli.findings.finding import SEVERITIES
from nidscli.findings.pipeline import ScanSettings, explain, find_all_incidents, judge, score_inputs
from nidscli.findings.recognition import remember
from nidscli.findings.result import Scan
from nidscli.findings.triage import Assessed
from nidscli.flows.accounting import InputAccount, Reading, ReadOptions
from nidscli.flows.case.caches import Caches
from nidscli.flows.case.entry import as_read, find_captures, held_accounts
from nidscli.flows.case.folder import Case
from nidscli.flows.case.manifest import Manifest
from nidscli.flows.case.parts import read_parts
from nidscli.flows.read import open_found
from nidscli.progress import Progress
from nidscli.scoring.model import load_model


@dataclass(frozen=True, kw_only=True)
class News:
    scan: Scan  # with only the findings that are new or have become more severe
    inputs: list[InputAccount]  # the given ones
    labelled: Scan | None  # with all findings, for the flow table
    earlier: int  # findings of the case that are not told again
    unread: int  # inputs of the case that are incomplete


def scan_with_case(
    case: Case,
    paths: Sequence[str],
    options: ReadOptions,
    settings: ScanSettings,
    progress: Progress,
    keep_days: float | None = None,
    label_flows: bool = False,
) -> News:
    """The case is changed only in memory. Commit it once the news has reached the user, so that none can be lost."""
    model = load_model(settings.model)
    allow_list = read_rules(settings.allow, model.description.classes) if settings.allow else []
    added = add_inputs(Caches(case, ""), paths, options, progress) if paths else Added(inputs=held_accounts(case))
    accounts = held_accounts(case)
    captures = find_captures(case, accounts, options, open_found, progress, added.captures)
    table, events = as_read(read_parts(case, case.manifest.parts))
    reading = Reading(table=table, events=events, inputs=accounts, captures=captures, known=case.manifest.findings)
    scored = score_inputs(lambda *_: reading, model, settings.device, progress)
    judged = judge(scored, find_all_incidents(scored, settings), allow_list, settings)
    news = _take_news(case.manifest, judged.findings)
    scan = explain(scored, replace(judged, findings=news), settings.top, progress)
    if keep_days:
        trim(case, keep_days)
    return News(
        scan=scan,
        inputs=added.inputs,
        labelled=explain(scored, replace(judged, leads=[]), 0) if label_flows else None,
        earlier=len({one.id for one in case.manifest.findings} - {one.id for one in news}),
        unread=sum(not account.complete for account in accounts),
    )


def _take_news(manifest: Manifest, findings: Sequence[Assessed]) -> list[Assessed]:
    """The findings that are new or more severe. The manifest learns how all of them look now."""
    known, news = {one.id: one for one in manifest.findings}, []
    for one in sorted(findings, key=lambda one: one.traffic.period[0]):
        before = known.get(one.id)
        if not before or SEVERITIES.index(one.severity) > SEVERITIES.index(before.severity):  # type: ignore[arg-type]
            news.append(one.id)
        severity = before.severity if before and news[-1:] != [one.id] else one.severity
        known[one.id] = remember(one.traffic.incident, one.traffic.store, severity, one.traffic.period[1])
    manifest.findings = list(known.values())
    return [one for one in findings if one.id in set(news)]
