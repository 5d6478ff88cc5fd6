"""A scan from end to end: files -> flows -> features -> scores -> findings."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nidscli.errors import NidsError
from nidscli.features.extraction import Features, extract_features
from nidscli.findings.allow import apply_rules, narrowed, read_rules
from nidscli.findings.finding import EPOCH
from nidscli.findings.grouping import find_incidents
from nidscli.findings.result import Scan
from nidscli.findings.traffic import HostLoad, Traffic
from nidscli.findings.triage import triage
from nidscli.flows.addresses import PRIVATE_NETWORKS, in_networks
from nidscli.flows.content_order import has_times, in_content_order
from nidscli.flows.read import Reader
from nidscli.flows.streams import Source
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING
from nidscli.progress import Progress, no_progress
from nidscli.scoring.model import SavedModel, load_model

if TYPE_CHECKING:
    from nidscli.scoring.runtime import Device
    from nidscli.scoring.scorer import Scorer


@dataclass(frozen=True, kw_only=True)
class ScanSettings:
    model: str = "default"
    device: "Device" = "auto"
    threshold: float | None = None  # for every class; None keeps the model's own
    home: Sequence[IPv4Network | IPv6Network] = PRIVATE_NETWORKS
    allow: Path | None = None
    since: datetime | None = None
    until: datetime | None = None
    top: int | None = None  # only so many findings get reasons, a filter and edges


def scan_inputs(
    read: Reader,
    settings: ScanSettings,
    progress: Progress = no_progress,
    collect: Callable[[Scan], Sequence[Source]] = lambda scan: scan.captures,
) -> Scan:
    """`collect` runs once the findings are known, and gives the captures in which their top edges are to be named.

    If it writes evidence, it can give that, which saves a pass over the input.
    """
    model = load_model(settings.model)
    description = model.description
    rules = read_rules(settings.allow, description.classes) if settings.allow else []

    with ThreadPoolExecutor(1) as background:
        starting = background.submit(_start_scorer, model, settings.device)

        def progress_unless_failed(step: str, done: float, total: float | None) -> None:
            if starting.done():
                starting.result()  # a model that cannot run should not cost the wait for a long capture
            progress(step, done, total)

        reading = read(description.inputs.own is not None, progress_unless_failed)
        progress("Measuring each flow's surroundings", 0, None)
        table, inputs, captures = reading.table, reading.inputs, reading.captures
        # Rows without times are put in the order that training and evaluation give them.
        features = extract_features(table if has_times(table) or not len(table) else in_content_order(table))
        del reading, table  # the features hold a table of their own
        in_period = _in_period(features, settings.since, settings.until)
        scorer = starting.result()

    # All flows are scored and grouped, so that those in the period are judged with all that is known of their hosts.
    scores = scorer.score(features, progress)
    decision = description.decision
    if settings.threshold is not None:
        decision = decision.with_threshold(settings.threshold)
    incidents = find_incidents(features, scores, description.classes, decision)
    if not in_period.all():
        incidents = [narrowed(incident, keep) for incident in incidents if (keep := in_period[incident.rows]).any()]
    incidents, hidden = apply_rules(rules, incidents, features.table)

    load, home = HostLoad.of(features.table), in_networks(features.table.hosts, settings.home)
    triaged = triage([Traffic(incident, features, load) for incident in incidents], home)
    scan = Scan(
        inputs=inputs,
        captures=captures,
        model=model,
        provider=scorer.provider,
        features=features,
        scores=scores,
        in_period=in_period,
        findings=[finding for finding, _ in triaged],
        listed=len(triaged[: settings.top]),
        rows=[traffic.rows for _, traffic in triaged],
        hidden=hidden,
    )
    if not scan.listed:
        collect(scan)
        return scan
    from nidscli.findings.details import add_edges, add_reasons_and_filters

    progress("Explaining the findings", 0, None)
    background = ThreadPoolExecutor(1)
    try:
        listed = [traffic for _, traffic in triaged[: scan.listed]]
        explained = background.submit(add_reasons_and_filters, scan, listed, scorer)
        add_edges(scan, collect(scan), progress)  # files and a child process, which only this thread clears on Ctrl-C
        explained.result()
    finally:
        background.shutdown(wait=False)
    return scan


def _start_scorer(model: SavedModel, device: "Device") -> "Scorer":
    from nidscli.scoring.scorer import Scorer  # importing ONNX Runtime is the slow part

    return Scorer(model, device)


def _in_period(features: Features, since: datetime | None, until: datetime | None) -> np.ndarray:
    """The flows that were active at some time in the period. One without a time is never left out."""
    first, last = features.table[FIRST_SEEN], features.table[LAST_SEEN]
    inside, untimed = np.ones(len(features), bool), first == MISSING
    if (since or until) and len(features) and untimed.all():
        raise NidsError("--since and --until cannot be used, since the input has no times")
    if since:
        inside &= np.maximum(first, last) >= (since - EPOCH) // timedelta(milliseconds=1)
    if until:
        inside &= first < (until - EPOCH) / timedelta(milliseconds=1)
    return inside | untimed
