"""Labelled input for training and evaluation: tables that carry their labels, and manifests that label captures."""

import csv
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from ipaddress import IPv4Network, IPv6Network, ip_network
from itertools import zip_longest
from pathlib import Path

import numpy as np

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount, Reading, ReadOptions
from nidscli.flows.addresses import in_networks
from nidscli.flows.content_order import content_order
from nidscli.flows.events import take_flows
from nidscli.flows.read import read_inputs
from nidscli.flows.streams import HEAD_BYTES, open_stream
from nidscli.flows.table import BENIGN, UNKNOWN, FlowTable
from nidscli.flows.tables import words
from nidscli.flows.tables.delimited import find_header
from nidscli.flows.tables.layout import Layout, key, tidy
from nidscli.flows.tables.sources import head_text
from nidscli.progress import Progress, no_progress
from nidscli.protocols.events import Events

WITHOUT_FLOWS = ("poisoning",)  # classes whose rows select no IP flow: the attack is in ARP or the like

_MANIFEST = Layout(needs=["file", "class"])
_RULE_COLUMNS = ("file", "source", "fold", "class", "attacker", "victim", "ports", "rest")
_SELECTING_WORDS = {"attacker": "attackers?", "victim": "victims?", "ports": "[sd]?ports?"}

Read = Callable[[Sequence[str], ReadOptions, Progress], Reading]


@dataclass(frozen=True, kw_only=True)
class LabelledCapture:
    name: str  # the path as the user or the manifest gave it
    source: str  # files of one source share a network, so a split keeps them together
    table: FlowTable  # `labels` is None where the input has none
    events: Events = field(default_factory=dict)  # as in a Reading
    from_manifest: bool = False
    fold: int | None = None
    attack_classes: tuple[str, ...] = ()  # of the manifest's rows for this file
    origin: dict[str, str] = field(default_factory=dict)  # the manifest's other columns
    accounts: tuple[InputAccount, ...] = ()

    @property
    def attack_class(self) -> str | None:
        return next(iter(self.attack_classes), None)

    @property
    def flow_classes(self) -> set[str]:
        """The attack classes among its labels."""
        return set(() if self.table.labels is None else self.table.labels) - {BENIGN, UNKNOWN}

    @property
    def is_benign(self) -> bool:
        """It is known to hold no attack."""
        return not self.attack_classes and self.table.labels is not None and bool((self.table.labels == BENIGN).all())

    @property
    def complete(self) -> bool:
        return all(account.complete for account in self.accounts)

    def in_content_order(self) -> "LabelledCapture":
        """With its rows in an order that does not depend on the file's."""
        table, events = take_flows(self.table, self.events, content_order(self.table))
        return replace(self, table=table, events=events)


def is_attack(table: FlowTable) -> np.ndarray:
    assert table.labels is not None
    return (table.labels != BENIGN) & (table.labels != UNKNOWN)


@dataclass(frozen=True, kw_only=True)
class _Rule:
    """One row of a manifest. An empty list of hosts or ports selects all."""

    line: int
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
    paths: Sequence[str],
    options: ReadOptions,
    progress: Progress = no_progress,
    sealed_fold: int | None = None,
    read: Read = read_inputs,
) -> list[LabelledCapture]:
    """One entry for each table or log, and one for each file that a manifest names outside the sealed fold."""
    manifests = {path: _read_manifest(path) for path in map(str, paths)}
    sealed = {rule.source for rules in manifests.values() for rule in rules if rule.fold == sealed_fold}
    if sealed_fold is not None and not sealed:
        raise InputError(paths[0], f"no row is in fold {sealed_fold}, so it cannot be sealed")
    entries = []
    for path in map(str, paths):
        if rules := manifests[path]:
            unsealed = [rule for rule in rules if sealed_fold is None or rule.source not in sealed]
            entries += _label_files(path, unsealed, options, progress, read)
        else:
            entries.append(capture_of(read([path], options, progress), name=path, source=path))
    return entries


def capture_of(reading: Reading, *, name: str, source: str) -> LabelledCapture:
    accounts = tuple(reading.inputs)
    return LabelledCapture(name=name, source=source, table=reading.table, events=reading.events, accounts=accounts)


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
    _check_columns(path, names, rules)
    return rules


def _check_columns(manifest: str, names: list[str], rules: list[_Rule]) -> None:
    """A misspelt column would be taken for a note, and its rows would then select more flows than was meant."""
    if twice := [name for name in _RULE_COLUMNS if names.count(name) > 1]:
        raise InputError(manifest, f"the header has two columns named {twice[0]}")
    absent = [name for name in _RULE_COLUMNS if name not in names]
    for name in (name for name in names if name and name not in _RULE_COLUMNS):
        words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
        meant = get_close_matches(key(name), absent, 1, cutoff=0.82)
        meant += [column for column in absent if any(re.fullmatch(_SELECTING_WORDS.get(column, "-"), w) for w in words)]
        if "attacker" in absent and any(rule.label != BENIGN and _is_address(rule.origin[name]) for rule in rules):
            meant.append("attacker")
        if meant:
            raise InputError(manifest, f"the header has no column {meant[0]}, but has {name!r}; rename that one")


def _is_address(cell: str) -> bool:
    try:
        return bool(ip_network(re.split("[;, ]", cell)[0], strict=False))
    except ValueError:
        return False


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
            line=line,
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


def _label_files(
    manifest: str, rules: list[_Rule], options: ReadOptions, progress: Progress, read: Read
) -> list[LabelledCapture]:
    # Both meters give the same table, and starting nfstream for each of hundreds of files would take most of the time.
    options = replace(options, meter="compiled") if options.meter == "auto" else options
    by_file: dict[Path, list[_Rule]] = {}
    for rule in rules:
        by_file.setdefault(Path(manifest).parent / rule.file, []).append(rule)
    entries = []
    for done, (file, its_rules) in enumerate(by_file.items(), 1):
        reading = read([str(file)], options, no_progress)
        selecting = [rule for rule in its_rules if rule.label != BENIGN]
        first = (selecting or its_rules)[0]
        entries.append(
            replace(
                capture_of(reading, name=first.file, source=first.source),
                table=replace(reading.table, labels=_labels(manifest, reading.table, selecting)),
                from_manifest=True,
                fold=first.fold,
                attack_classes=tuple(dict.fromkeys(rule.label for rule in selecting if rule.label != UNKNOWN)),
                origin=first.origin,
            )
        )
        progress(f"Reading {Path(manifest).name}", done, len(by_file))
    return entries


def _labels(manifest: str, table: FlowTable, rules: list[_Rule]) -> np.ndarray:
    """The first row that selects a flow labels it."""
    labels = np.full(len(table), UNKNOWN if any(rule.rest == UNKNOWN for rule in rules) else BENIGN, object)
    for rule in reversed(rules):
        selected = _selected(table, rule)
        if not selected.any() and rule.label not in (UNKNOWN, *WITHOUT_FLOWS):
            cause = f"line {rule.line} selects no flow of {rule.file}; check its attacker, victim and ports"
            raise InputError(manifest, cause)
        labels[selected] = UNKNOWN if rule.label in WITHOUT_FLOWS else rule.label
    return labels


def _selected(table: FlowTable, rule: _Rule) -> np.ndarray:
    def among(networks: list[IPv4Network | IPv6Network], end: str) -> np.ndarray:
        if not networks:
            return np.ones(len(table), bool)
        return np.append(in_networks(table.hosts, networks), False)[table[end]]  # the last is for MISSING

    forward = among(rule.attackers, "src_ip") & among(rule.victims, "dst_ip")
    backward = among(rule.attackers, "dst_ip") & among(rule.victims, "src_ip")
    on_port = np.isin(table["src_port"], rule.ports) | np.isin(table["dst_port"], rule.ports) | (not rule.ports)
    return (forward | backward) & on_port
