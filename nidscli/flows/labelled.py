"""Labelled input for training and evaluation: tables that carry their labels, and manifests that label captures."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Network, IPv6Network, ip_network
from itertools import zip_longest
from pathlib import Path

import numpy as np

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.addresses import in_networks
from nidscli.flows.read import read_inputs
from nidscli.flows.streams import HEAD_BYTES, open_stream
from nidscli.flows.table import BENIGN, UNKNOWN, FlowTable
from nidscli.flows.tables import words
from nidscli.flows.tables.delimited import find_header
from nidscli.flows.tables.layout import Layout, key, tidy
from nidscli.flows.tables.sources import head_text
from nidscli.progress import Progress, no_progress

_MANIFEST = Layout(needs=["file", "class"])
_RULE_COLUMNS = ("file", "source", "fold", "class", "attacker", "victim", "ports", "rest")


@dataclass(frozen=True)
class LabelledCapture:
    name: str  # the path as the user or the manifest gave it
    source: str  # files of one source share a network, so a split keeps them together
    fold: int | None
    attack_class: str | None  # the manifest's first attack in this file; None for benign files and labelled tables
    table: FlowTable  # `labels` is None where the input has none
    from_manifest: bool
    origin: dict[str, str] = field(default_factory=dict)  # the manifest's other columns
    accounts: tuple[InputAccount, ...] = ()

    @property
    def complete(self) -> bool:
        return all(account.complete for account in self.accounts)


@dataclass(frozen=True, kw_only=True)
class _Rule:
    """One row of a manifest. An empty list of hosts or ports selects all."""

    file: str
    source: str
    fold: int | None
    label: str
    attackers: list[IPv4Network | IPv6Network]
    victims: list[IPv4Network | IPv6Network]
    ports: list[int]
    rest: str
    origin: dict[str, str]


def read_labelled(
    paths: Sequence[str], options: ReadOptions, progress: Progress = no_progress
) -> list[LabelledCapture]:
    """One entry for each table or log, and one for each file that a manifest names."""
    entries = []
    for path in map(str, paths):
        if rules := _read_manifest(path):
            entries += _label_files(path, rules, options, progress)
        else:
            reading = read_inputs([path], options, progress)
            entries.append(LabelledCapture(path, path, None, None, reading.table, False, {}, tuple(reading.inputs)))
    return entries


def _read_manifest(path: str) -> list[_Rule]:
    """The manifest's rows; none if the file is something else."""
    if not Path(path).is_file():
        return []
    with open_stream(path) as stream:
        found = find_header(head_text(stream.peek(HEAD_BYTES)).split("\n"), [_MANIFEST])
        if not found:
            return []
        header = found[1]
        lines = head_text(stream.read()).splitlines(keepends=True)
    if any("\0" in line for line in lines):
        raise InputError(path, "the manifest is damaged, or in UTF-16; save it as UTF-8")
    names = [key(name) if key(name) in _RULE_COLUMNS else tidy(name) for name in header.names]
    above = header.title_lines + 1
    reader = csv.reader(lines[above:], delimiter=header.separator, skipinitialspace=True)
    try:
        rules = [
            _rule(path, above + reader.line_num, names, [cell.strip() for cell in cells])
            for cells in reader
            if any(map(str.strip, cells)) and not cells[0].startswith("# ")
        ]
    except csv.Error as error:
        raise InputError(path, f"line {above + reader.line_num}: {error}") from error
    if not rules:
        raise InputError(path, "the manifest names no files")
    return rules


def _rule(manifest: str, line: int, names: list[str], cells: list[str]) -> _Rule:
    if any(cells[len(names) :]):
        raise InputError(manifest, f"line {line} has more cells than the header; put a list with separators in quotes")
    row = dict(zip_longest(names, cells, fillvalue=""))

    def items(column: str) -> list[str]:
        return row.get(column, "").replace(";", " ").replace(",", " ").split()

    if not row["file"] or not row["class"]:
        raise InputError(manifest, f"line {line} needs both a file and a class")
    rest = row.get("rest", "").lower() or BENIGN
    if rest not in (BENIGN, UNKNOWN):
        raise InputError(manifest, f"line {line}: rest is {rest!r}; it must be {BENIGN} or {UNKNOWN}")
    every_flow = items("attacker") == ["*"]
    try:
        return _Rule(
            file=row["file"],
            source=row.get("source") or row["file"],
            fold=int(row["fold"].removesuffix(".0")) if row.get("fold") else None,
            label=words.label(row["class"], {}),
            attackers=[] if every_flow else [ip_network(item, strict=False) for item in items("attacker")],
            victims=[] if every_flow else [ip_network(item, strict=False) for item in items("victim")],
            ports=[] if every_flow else [int(item.removesuffix(".0")) for item in items("ports")],
            rest=rest,
            origin={name: value for name, value in row.items() if name and name not in _RULE_COLUMNS},
        )
    except ValueError as error:
        raise InputError(manifest, f"line {line}: {error}") from error


def _label_files(manifest: str, rules: list[_Rule], options: ReadOptions, progress: Progress) -> list[LabelledCapture]:
    # Both meters give the same table, and starting nfstream for each of hundreds of files would take most of the time.
    options = replace(options, meter="compiled") if options.meter == "auto" else options
    by_file: dict[Path, list[_Rule]] = {}
    for rule in rules:
        by_file.setdefault(Path(manifest).parent / rule.file, []).append(rule)
    entries = []
    for done, (file, its_rules) in enumerate(by_file.items(), 1):
        reading = read_inputs([str(file)], options, no_progress)
        attacks = [rule for rule in its_rules if rule.label != BENIGN]
        labels = np.full(len(reading.table), UNKNOWN if any(r.rest == UNKNOWN for r in attacks) else BENIGN, object)
        for rule in reversed(attacks):  # the first row that selects a flow labels it
            labels[_selected(reading.table, rule)] = rule.label
        first = (attacks or its_rules)[0]
        entries.append(
            LabelledCapture(
                name=first.file,
                source=first.source,
                fold=first.fold,
                attack_class=first.label if attacks else None,
                table=replace(reading.table, labels=labels),
                from_manifest=True,
                origin=first.origin,
                accounts=tuple(reading.inputs),
            )
        )
        progress(f"Reading {Path(manifest).name}", done, len(by_file))
    return entries


def _selected(table: FlowTable, rule: _Rule) -> np.ndarray:
    def among(networks: list[IPv4Network | IPv6Network], end: str) -> np.ndarray:
        if not networks:
            return np.ones(len(table), bool)
        return np.append(in_networks(table.hosts, networks), False)[table[end]]  # the last is for MISSING

    forward = among(rule.attackers, "src_ip") & among(rule.victims, "dst_ip")
    backward = among(rule.attackers, "dst_ip") & among(rule.victims, "src_ip")
    on_port = np.isin(table["src_port"], rule.ports) | np.isin(table["dst_port"], rule.ports) | (not rule.ports)
    return (forward | backward) & on_port
