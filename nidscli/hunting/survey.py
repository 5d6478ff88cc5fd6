"""The input as a hunt sees it. The model runs only where findings are asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import TYPE_CHECKING

import numpy as np

from nidscli.errors import NidsError
from nidscli.findings.home import home_hosts
from nidscli.flows.accounting import InputAccount
from nidscli.flows.addresses import in_networks
from nidscli.flows.identities import hosts_named
from nidscli.flows.read import Reader
from nidscli.flows.table import MISSING
from nidscli.progress import Progress
from nidscli.store.memory import Store

if TYPE_CHECKING:
    from nidscli.findings.pipeline import ScanSettings, Scored
    from nidscli.findings.triage import Assessed


@dataclass(frozen=True, kw_only=True)
class Survey:
    inputs: list[InputAccount]
    store: Store
    settings: "ScanSettings"
    scored: "Scored | None" = None
    findings: list["Assessed"] = field(default_factory=list)  # worst first
    leads: list["Assessed"] = field(default_factory=list)

    @property
    def home(self) -> np.ndarray:
        return home_hosts(self.store, self.settings.home)

    def hosts_matching(self, texts: Sequence[str]) -> np.ndarray:
        """A mask of the hosts with one of these addresses, networks, names, Ethernet addresses or users."""
        store, matching = self.store, np.zeros(self.store.host_count, bool)
        for text in map(str.strip, texts):
            try:
                found = np.flatnonzero(in_networks(store.hosts(), [ip_network(text, strict=False)]))
            except ValueError:
                found = hosts_named(store.event_tables(), store.hosts(), text)
                found = found if len(found) else store.column("dst_ip", self.flows_calling([text]))
            if not len(found):
                raise NidsError(f"--host: no host in the input has the address or name {text!r}")
            matching[found] = True
        return matching

    def flows_calling(self, names: Sequence[str]) -> np.ndarray:
        """A mask of the flows to a server with one of these names, or a name under one."""
        endings = tuple(f".{name.strip().lower().removesuffix('.')}" for name in names)
        called, codes = self.store.coded("server_name")
        return np.array([bool(name) and f".{name}".endswith(endings) for name in called])[codes]


def survey_inputs(read: Reader, settings: "ScanSettings", judged: bool, progress: Progress) -> Survey:
    if judged:
        from nidscli.findings.pipeline import find_all_incidents, judge, score_inputs
        from nidscli.scoring.model import load_model

        scored = score_inputs(read, load_model(settings.model), settings.device, progress)
        verdict = judge(scored, find_all_incidents(scored, settings), [], settings)
        survey = Survey(
            inputs=scored.inputs,
            store=scored.store,
            settings=settings,
            scored=scored,
            findings=verdict.findings,
            leads=verdict.leads,
        )
    else:
        reading, store = read(False, progress), Store()
        store.add(reading.table, reading.events)
        survey = Survey(inputs=reading.inputs, store=store, settings=settings)
    if len(survey.store) and (survey.store.column("src_ip") == MISSING).all():
        raise NidsError("the input has no addresses, so it has no hosts or conversations to list")
    return survey
