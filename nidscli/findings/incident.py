"""An incident before it is put into words, and a statement: an incident that does not come from the model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from nidscli.findings.classes import AttackClass, attack_class
from nidscli.findings.finding import Indicators, Severity
from nidscli.store.events import EventSet
from nidscli.store.memory import Store


@dataclass(frozen=True, kw_only=True)
class Statement:
    """What a protocol or a list of indicators states. statements.py joins it to what the model found."""

    attack_class: str
    basis: Literal["protocol", "ioc"]
    title: str
    reasons: tuple[str, ...]  # whole sentences
    sources: tuple[str, ...]  # addresses, in the sense of a finding's sources and targets
    targets: tuple[str, ...]
    events: tuple[EventSet, ...] = ()  # those that show it, the most telling set first. Their flows become its own
    flows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # the ids of further flows
    techniques: tuple[str, ...] = ()  # keys of TECHNIQUES; without any, those of its class
    confidence: float = 0.95
    severity: Severity | None = None  # in place of its class's
    class_is_guess: bool = False  # the model's class wins where both have the same flows
    indicators: Indicators = Indicators()  # noqa: RUF009 - it is frozen
    filter: str | None = None  # for Wireshark, if it has no flows to make one from


Detector = Callable[[Store], Iterable[Statement]]


@dataclass(frozen=True, kw_only=True)
class Totals:
    """Over all the flows of an incident that holds only a sample of them."""

    flows: int
    sums: dict[str, int]  # of the columns of packets and bytes
    period: tuple[int, int] | None
    sources: int = 0  # these four are counts of distinct values
    targets: int = 0
    home_targets: int = 0
    ports: int = 0


@dataclass(frozen=True, kw_only=True)
class Incident:
    attack_class: str
    rows: np.ndarray  # the ids of its flows, ascending. Only a statement's may be empty
    sources: np.ndarray  # a host id for each flow
    targets: np.ndarray
    confidence: float
    reflected: bool = False  # the sources are reflectors, not the attacker
    evidence: float = 0.0  # the logit of its strongest pool of flows, which the threshold is held against
    id: str = ""  # given by triage.py
    by_model: bool = True
    statements: tuple[Statement, ...] = ()
    totals: Totals | None = None  # if `rows` are a sample

    @cached_property
    def kind(self) -> AttackClass:
        return attack_class(self.attack_class)

    def narrowed(self, keep: np.ndarray) -> "Incident":
        return replace(self, rows=self.rows[keep], sources=self.sources[keep], targets=self.targets[keep])
