"""Allow-lists: traffic that looks like an attack and is known to be in order. They change the report, never a score."""

import tomllib
from collections.abc import Sequence
from dataclasses import replace
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, StringConstraints, ValidationError, model_validator

from nidscli.errors import InputError
from nidscli.findings.finding import Part
from nidscli.findings.grouping import Incident
from nidscli.flows.addresses import in_networks
from nidscli.flows.table import FlowTable

_LARGEST_FILE = 4 << 20

_as_list = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_Network = Annotated[
    IPv4Network | IPv6Network, BeforeValidator(lambda text: ip_network(str(text).strip(), strict=False))
]
_Networks = Annotated[list[_Network], _as_list, Field(min_length=1)]


class Rule(BaseModel, frozen=True, extra="forbid"):
    """Hides the flows that fit all of the parts that it has."""

    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    source: _Networks = []
    target: _Networks = []
    network: _Networks = []  # either end
    port: Annotated[list[Annotated[int, Field(ge=0, le=65535)]], _as_list, Field(min_length=1)] = []
    classes: Annotated[list[str], _as_list, Field(min_length=1, alias="class")] = []

    @model_validator(mode="after")
    def _selects_something(self) -> "Rule":
        if not (self.source or self.target or self.network or self.port or self.classes):
            raise ValueError("it needs a source, target, network, port or class, or it would hide everything")
        return self


class Hidden(Part):
    """What one rule of the allow-list hid."""

    reason: str
    findings: int = Field(default=0, description="Findings that it left without a flow.")
    flows: int = 0


def read_rules(path: Path, classes: Sequence[str]) -> list[Rule]:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise InputError(path, f"an allow-list may hold at most {_LARGEST_FILE >> 20} MiB")
        tables = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(path, (error.strerror or str(error)).lower()) from error
    except (ValueError, RecursionError) as error:
        raise InputError(path, f"not a TOML file in UTF-8 with [[allow]] rules: {error}") from error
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
            cause = "the keys are reason, source, target, network, port and class"
        raise InputError(path, ": ".join([f"rule {number}", *map(str, first["loc"][:1]), cause])) from error
    if unknown := [name for name in rule.classes if name.lower() not in map(str.lower, classes)]:
        raise InputError(path, f"rule {number}: the model has no class {unknown[0]!r}, only {', '.join(classes)}")
    return rule


def apply_rules(
    rules: Sequence[Rule], incidents: Sequence[Incident], table: FlowTable
) -> tuple[list[Incident], list[Hidden]]:
    """What is left of the incidents. One that a rule covers only in part stays, with its other flows."""
    if not incidents or not rules:
        return list(incidents), [Hidden(reason=rule.reason) for rule in rules]
    sizes = [len(incident.rows) for incident in incidents]
    owner = np.repeat(np.arange(len(incidents)), sizes)
    sources, targets = (np.concatenate([getattr(one, end) for one in incidents]) for end in ("sources", "targets"))
    ports = {end: table[end] for end in ("src_port", "dst_port")}
    port = np.concatenate([ports["src_port" if one.reflected else "dst_port"][one.rows] for one in incidents])
    classes = np.array([incident.attack_class.lower() for incident in incidents])

    def inside(networks: list[IPv4Network | IPv6Network]) -> np.ndarray:
        return np.append(in_networks(table.hosts, networks), False)  # the last is for a missing address

    kept, standing, hidden = np.ones(len(owner), bool), len(incidents), []
    for rule in rules:
        fits = kept.copy()
        if rule.classes:
            fits &= np.isin(classes, [name.lower() for name in rule.classes])[owner]
        if rule.port:
            fits &= np.isin(port, rule.port)
        for networks, ends in ((rule.source, [sources]), (rule.target, [targets]), (rule.network, [sources, targets])):
            if networks:
                fits &= inside(networks)[np.stack(ends)].any(axis=0)
        kept &= ~fits
        before, standing = standing, int(np.count_nonzero(np.bincount(owner[kept])))
        hidden.append(Hidden(reason=rule.reason, findings=before - standing, flows=int(fits.sum())))
    parts = zip(incidents, np.split(kept, np.cumsum(sizes)[:-1]), strict=True)
    return [narrowed(incident, keep) for incident, keep in parts if keep.any()], hidden


def narrowed(incident: Incident, keep: np.ndarray) -> Incident:
    return replace(incident, rows=incident.rows[keep], sources=incident.sources[keep], targets=incident.targets[keep])
