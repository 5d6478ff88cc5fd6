"""All that a scan has learnt, down to each flow."""

from dataclasses import dataclass

from nidscli.findings.allow import Hidden
from nidscli.findings.finding import Finding, Host
from nidscli.findings.overview import Activity, Extent, Overview
from nidscli.findings.verdicts import AllVerdicts
from nidscli.flows.accounting import InputAccount
from nidscli.flows.streams import Source
from nidscli.scoring.model import SavedModel


@dataclass(frozen=True, kw_only=True)
class Scan:
    inputs: list[InputAccount]
    captures: list[Source]  # the inputs that hold packets
    model: SavedModel
    provider: str
    fallback: str | None  # why a GPU that is there was not used
    verdicts: AllVerdicts  # on each flow

    findings: list[Finding]  # worst first
    listed: int  # so many of them have reasons, indicators, events, a filter and edges
    leads: list[Finding]
    hosts: list[Host]
    hidden: list[Hidden]
    extent: Extent
    activity: Activity | None
    overview: Overview
    limits: list[str]
