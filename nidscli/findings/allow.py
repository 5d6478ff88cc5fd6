"""Allow-lists: traffic that looks like an attack and is known to be in order. They change the report, never a score."""

import re
from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Network, ip_network
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from nidscli.errors import InputError
from nidscli.files import read_toml
from nidscli.findings.classes import CLASSES
from nidscli.findings.finding import MOST_LISTED, DocumentModel
from nidscli.findings.incident import Incident
from nidscli.flows.addresses import in_networks
from nidscli.flows.table import MISSING
from nidscli.store.memory import Store


def _domain(text: str) -> str:
    name = text.strip().lower().removeprefix("*").strip(".")
    name = name if name.isascii() else name.encode("idna").decode()
    if not re.fullmatch(r"([a-z0-9_-]+\.)*[a-z0-9_-]*[a-z][a-z0-9_-]*", name):
        raise ValueError(f"{text!r} is not a domain such as example.com")
    return name


_as_list = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_Network = Annotated[
    IPv4Network | IPv6Network, BeforeValidator(lambda text: ip_network(str(text).strip(), strict=False))
]
_Networks = Annotated[list[_Network], _as_list, Field(min_length=1)]


class Rule(BaseModel, frozen=True, extra="forbid", defer_build=True):
    """Hides the flows that fit all of the parts that it has."""

    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    source: _Networks = []
    target: _Networks = []
    network: _Networks = []  # either end
    domain: Annotated[list[Annotated[str, AfterValidator(_domain)]], _as_list, Field(min_length=1)] = []
    port: Annotated[list[Annotated[int, Field(ge=0, le=65535)]], _as_list, Field(min_length=1)] = []
    classes: Annotated[list[str], _as_list, Field(min_length=1, alias="class")] = []

    @model_validator(mode="after")
    def _selects_something(self) -> "Rule":
        if not (self.source or self.target or self.network or self.domain or self.port or self.classes):
            raise ValueError("it needs a source, target, network, domain, port or class, or it would hide everything")
        return self


class Hidden(DocumentModel):
    """What one rule of the allow-list hid."""

    reason: str
    findings: int = Field(default=0, description="Findings that it left without a flow.")
    flows: int = 0


def read_rules(path: Path, classes: Sequence[str]) -> list[Rule]:
    tables = read_toml(path)
    if set(tables) - {"allow"} or not isinstance(entries := tables.get("allow", []), list):
        raise InputError(path, "each rule must begin with the line [[allow]]")
    return [_rule(path, number, entry, classes) for number, entry in enumerate(entries, 1)]


def _rule(path: Path, number: int, entry: object, classes: Sequence[str]) -> Rule:
    try:
        rule = Rule.model_validate(entry)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            cause = "the keys are reason, source, target, network, domain, port and class"
        raise InputError(path, ": ".join([f"rule {number}", *map(str, first["loc"][:1]), cause])) from error
    known = list(dict.fromkeys([*map(str.lower, classes), *CLASSES]))
    if unknown := [name for name in rule.classes if name.lower() not in known]:
        raise InputError(path, f"rule {number}: there is no class {unknown[0]!r}, only {', '.join(known)}")
    return rule


def apply_rules(
    rules: Sequence[Rule], incidents: Sequence[Incident], store: Store, counted: np.ndarray
) -> tuple[list[Incident], list[Hidden]]:
    """What is left of the incidents. One that a rule covers only in part stays, with its other flows.

    Only what a rule hides of the flows in the mask `counted` is reported.
    """
    if not incidents or not rules:
        return list(incidents), [Hidden(reason=rule.reason) for rule in rules]
    parts = [_rows(incident, store) for incident in incidents]
    flows, sources, targets, port = map(np.concatenate, zip(*parts, strict=True))
    sizes = [len(part[0]) for part in parts]
    owner, counted = np.repeat(np.arange(len(incidents)), sizes), np.append(counted, True)[flows]
    classes = np.array([incident.attack_class.lower() for incident in incidents])

    def inside(networks: list[IPv4Network | IPv6Network]) -> np.ndarray:
        return np.append(in_networks(store.hosts(), networks), False)  # the last is for a missing address

    def standing() -> int:
        return int(np.count_nonzero(np.bincount(owner[kept & counted])))

    kept, hidden = np.ones(len(owner), bool), []
    for rule in rules:
        fits = kept.copy()
        if rule.classes:
            fits &= np.isin(classes, [name.lower() for name in rule.classes])[owner]
        if rule.port:
            fits &= np.isin(port, rule.port)
        if rule.domain:
            fits[fits] = _under(rule.domain, flows[fits], store)
        for networks, ends in ((rule.source, [sources]), (rule.target, [targets]), (rule.network, [sources, targets])):
            if networks:
                fits &= inside(networks)[np.stack(ends)].any(axis=0)
        before = standing()
        kept &= ~fits
        count = int((fits & counted & (flows != MISSING)).sum())
        hidden.append(Hidden(reason=rule.reason, findings=before - standing(), flows=count))
    left = zip(incidents, np.split(kept, np.cumsum(sizes)[:-1]), strict=True)
    return [one.narrowed(keep) if len(one.rows) else one for one, keep in left if keep.any()], hidden


def _rows(incident: Incident, store: Store) -> tuple[np.ndarray, ...]:
    """The id, source, target and service's port of each flow. Without flows, each pair of hosts stands for one."""
    if len(incident.rows):
        port = store.column("src_port" if incident.reflected else "dst_port", incident.rows)
        return incident.rows, incident.sources, incident.targets, port
    pairs = [
        (MISSING, *pair, MISSING)
        for one in incident.statements
        for pair in product(
            *(store.host_ids(end[:MOST_LISTED]).tolist() or [MISSING] for end in (one.sources, one.targets))
        )
    ]
    return tuple(np.array(pairs).T)


def _under(domains: list[str], flows: np.ndarray, store: Store) -> np.ndarray:
    """Whether each flow's server is named under one of `domains`; for a DNS flow, whether all its questions are."""
    endings = tuple(f".{domain}" for domain in domains)

    def fit(names: list[str], codes: np.ndarray) -> np.ndarray:
        used, places = np.unique_inverse(codes)
        return np.array([f".{names[code].lower().rstrip('.')}".endswith(endings) for code in used.tolist()], bool)[
            places
        ]

    real, under = flows[flows != MISSING], np.zeros(len(store) + 1, bool)
    under[real] = fit(*store.coded("server_name", real))
    questions = store.events("dns", flow=real)
    asking, asked_under = questions.numbers("flow"), fit(*questions.coded("query"))
    under[asking] = True
    under[asking[~asked_under]] = False
    return under[flows]
