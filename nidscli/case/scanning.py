"""A scan of new inputs with all that a case holds, which tells only what the case has not told before."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from nidscli.case.adding import Added, add_inputs
from nidscli.case.large import LargeCase, caches_of, is_large
from nidscli.case.trimming import trim
from nidscli.findings import pipeline
from nidscli.findings.allow import Rule, read_rules
from nidscli.findings.finding import SEVERITIES
from nidscli.findings.pipeline import ScanSettings, Scored
from nidscli.findings.recognition import remember
from nidscli.findings.result import Scan
from nidscli.findings.triage import Assessed
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.case.entry import find_captures, held_accounts, segments_of
from nidscli.flows.case.folder import Case
from nidscli.flows.case.manifest import Manifest, Part
from nidscli.flows.read import open_found
from nidscli.flows.streams import Source
from nidscli.progress import Progress
from nidscli.scoring.model import load_model
from nidscli.scoring.segments import score_segments
from nidscli.store.measured import measure_segments
from nidscli.text import amount

if TYPE_CHECKING:
    from nidscli.scoring.scorer import Scorer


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
    """Without `paths`, all of it is judged again.

    The case is changed only in memory. Commit it once the news has reached the user, so that none can be lost.
    """
    model, manifest, caches = load_model(settings.model), case.manifest, caches_of(case)
    allow_list = read_rules(settings.allow, model.description.classes) if settings.allow else []
    with ThreadPoolExecutor(1) as background:
        starting = background.submit(pipeline.start_scorer, model, settings.device)
        added = add_inputs(caches, paths, options, progress) if paths else Added(inputs=held_accounts(case))
    scorer, accounts = starting.result(), held_accounts(case)
    captures = find_captures(case, accounts, options, open_found, progress, added.captures)
    large, decision = LargeCase(caches, model.sha256, progress), pipeline.decision_of(scorer, settings)

    followed, parts = None, manifest.parts
    if paths and is_large(manifest) and large.can_follow(added):
        (followed, store), parts = large.follow(added, scorer, decision), list(added.written)
        held = {"store": store, "features": followed.features, "scores": followed.scores}
        scored = Scored(inputs=accounts, captures=captures, scorer=scorer, known=manifest.findings, **held)  # type: ignore[arg-type]
    else:
        parts = large.within_reach(list(added.written)) if paths and is_large(manifest) else parts
        scored = _score_afresh(case, parts, accounts, captures, scorer, options, settings, allow_list, progress)
    judged = pipeline.judge(scored, pipeline.find_all_incidents(scored, settings), allow_list, settings)
    findings = [one for one in judged.findings if not (followed and followed.is_fragment(one, manifest.findings))]
    news = _take_news(manifest, findings, settings.top)
    scan = pipeline.explain(scored, replace(judged, findings=news), settings.top, progress)
    if (flows := sum(part.flows for part in manifest.parts)) > (looked_at := sum(part.flows for part in parts)):
        share = f"{looked_at:,} of the case's {amount(flows, 'flow')}"
        scan = replace(scan, limits=[*scan.limits, f"This add scored {share}. A scan of the case has exact totals."])

    if keep_days:
        trim(case, keep_days)
    if not is_large(manifest):
        large.forget()
    elif added.written or not followed:
        large.remember(scored, followed, [one.traffic.incident for one in judged.findings], decision, parts)
    return News(
        scan=scan,
        inputs=added.inputs,
        labelled=pipeline.explain(scored, replace(judged, leads=[]), 0) if label_flows else None,
        earlier=len({one.id for one in manifest.findings} - {one.id for one in news}),
        unread=sum(not account.complete for account in accounts),
    )


def _score_afresh(
    case: Case,
    parts: Sequence[Part],
    accounts: list[InputAccount],
    captures: list[Source],
    scorer: "Scorer",
    options: ReadOptions,
    settings: ScanSettings,
    allow_list: Sequence[Rule],
    progress: Progress,
) -> Scored:
    measured = measure_segments(segments_of(case, parts, options, progress), options.tasks, progress)
    stored = pipeline.Stored(
        inputs=accounts,
        captures=captures,
        scorer=scorer,
        segments=score_segments(measured, scorer, options.tasks, progress),
        tasks=options.tasks,
        known=case.manifest.findings,
    )
    return pipeline.hold(stored, settings, allow_list, progress)


def _take_news(manifest: Manifest, findings: Sequence[Assessed], top: int | None) -> list[Assessed]:
    """The findings that are new or more severe. The manifest learns how all of them look now.

    Those past the `top` that the report lists stay news for the next run.
    """
    known = {one.id: one for one in manifest.findings}
    told = {one.id: known[one.id].severity if one.id in known else None for one in findings}
    news = [one for one in findings if told[one.id] not in SEVERITIES[SEVERITIES.index(one.severity) :]]
    told |= {one.id: one.severity for one in news[:top]}
    for one in sorted(findings, key=lambda one: one.traffic.period[0]):
        known[one.id] = remember(one.traffic.incident, one.traffic.store, told[one.id], one.traffic.period[1])
    manifest.findings = list(known.values())
    return news
