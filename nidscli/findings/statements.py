"""The one place where what protocols and indicators state joins what the model found, so that nothing is told twice."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nidscli.findings.classes import attack_class
from nidscli.findings.grouping import rows_by_group
from nidscli.findings.incident import Incident, Statement
from nidscli.store.memory import Store

_NOBODY = -1


@dataclass
class _Draft:
    attack_class: str
    model: Incident | None = None  # the surest of the model's that it holds
    statements: list[Statement] = field(default_factory=list)
    targets: set[int] = field(default_factory=set)  # of those that some statement names
    merged_into: int | None = None


def join_statements(store: Store, incidents: Sequence[Incident], statements: Sequence[Statement]) -> list[Incident]:
    """A statement is merged with the incidents of its class that share its flows or its hosts.

    A flow is in one incident only. Where the classes differ, a statement takes its flows from the model's incident, and
    takes the whole of one whose flows are mostly its own.
    """
    if not statements:
        return list(incidents)
    named = store.host_ids([address for one in statements for address in (*one.sources, *one.targets)])
    joining = _Joining(store, incidents, np.unique(named))
    for statement in sorted(statements, key=lambda one: one.class_is_guess):
        joining.add(statement)
    return joining.incidents()


def _family(name: str) -> str:
    return "flood" if attack_class(name).pattern == "flood" else name.lower()


class _Joining:
    def __init__(self, store: Store, incidents: Sequence[Incident], named: np.ndarray) -> None:
        self.store, self.owner = store, np.full(len(store), _NOBODY)
        self.sources, self.targets = store.column("src_ip").copy(), store.column("dst_ip").copy()
        self.drafts: list[_Draft] = []
        self.by_source: dict[tuple[str, int], set[int]] = defaultdict(set)
        is_named = np.zeros(store.host_count + 1, bool)
        is_named[named] = True
        for number, one in enumerate(incidents):
            self.owner[one.rows], self.sources[one.rows], self.targets[one.rows] = number, one.sources, one.targets
            self.drafts.append(_Draft(one.attack_class, one))
            self._note_hosts(number, np.unique(one.sources[is_named[one.sources]]), one.targets[is_named[one.targets]])

    def _note_hosts(self, number: int, sources: np.ndarray, targets: np.ndarray) -> None:
        self.drafts[number].targets.update(targets.tolist())
        for source in sources.tolist():
            self.by_source[_family(self.drafts[number].attack_class), source].add(number)

    def _current(self, number: int) -> int:
        while (later := self.drafts[number].merged_into) is not None:
            number = later
        return number

    def add(self, statement: Statement) -> None:
        flows = np.unique(np.concatenate([statement.flows, *(some.numbers("flow") for some in statement.events)]))
        flows = flows[flows >= 0]
        sources, targets = self.store.host_ids(statement.sources), self.store.host_ids(statement.targets)
        holders: dict[int, int] = defaultdict(int)
        for holder, count in zip(*np.unique(self.owner[flows], return_counts=True), strict=True):
            if holder != _NOBODY:
                holders[self._current(int(holder))] += int(count)

        if statement.class_is_guess and holders:
            number = max(holders, key=holders.__getitem__)
        else:
            number = self._merge(statement, sorted(self._kindred(statement, holders, sources, targets)))
        self.drafts[number].statements.append(statement)
        self._note_hosts(number, sources, targets)

        def gives_way(holder: int) -> bool:
            if holder == _NOBODY:
                return True
            return not (statement.class_is_guess or self.drafts[self._current(holder)].statements)

        held = self.owner[flows]
        taken = flows[np.isin(held, [holder for holder in np.unique(held).tolist() if gives_way(holder)])]
        client, server = self.store.column("src_ip", taken), self.store.column("dst_ip", taken)
        answers = (np.isin(server, sources) | np.isin(client, targets)) & ~np.isin(client, sources)
        self.owner[taken] = number
        self.sources[taken], self.targets[taken] = np.where(answers, server, client), np.where(answers, client, server)

    def _kindred(
        self, statement: Statement, holders: dict[int, int], sources: np.ndarray, targets: np.ndarray
    ) -> set[int]:
        family, kindred = _family(statement.attack_class), set()
        for number, flows in holders.items():
            draft = self.drafts[number]
            misnamed = not draft.statements and draft.model and 2 * flows > len(draft.model.rows)
            if misnamed or _family(draft.attack_class) == family:
                kindred.add(number)
        any_target = attack_class(statement.attack_class).pattern in ("infection", "probe")
        for source in sources.tolist():
            for number in map(self._current, self.by_source[family, source]):
                if any_target or not self.drafts[number].targets.isdisjoint(targets.tolist()):
                    kindred.add(number)
        return kindred

    def _merge(self, statement: Statement, numbers: list[int]) -> int:
        if not numbers:
            self.drafts.append(_Draft(statement.attack_class))
            return len(self.drafts) - 1
        kept, *others = (self.drafts[number] for number in numbers)
        if _family(kept.attack_class) != _family(statement.attack_class):
            kept.attack_class = statement.attack_class
        for other in others:
            other.merged_into = numbers[0]
            kept.statements += other.statements
            kept.targets |= other.targets
            kept.model = max(filter(None, (kept.model, other.model)), key=lambda one: one.confidence, default=None)
        return numbers[0]

    def incidents(self) -> list[Incident]:
        current = np.array([*map(self._current, range(len(self.drafts))), _NOBODY])
        flows_of, incidents = dict(rows_by_group(current[self.owner])), []
        for number, draft in enumerate(self.drafts):
            rows, model = flows_of.get(number, np.zeros(0, np.int64)), draft.model
            if draft.merged_into is None and (len(rows) or draft.statements):
                incident = Incident(
                    attack_class=draft.attack_class,
                    rows=rows,
                    sources=self.sources[rows],
                    targets=self.targets[rows],
                    confidence=max([model.confidence if model else 0, *(one.confidence for one in draft.statements)]),
                    reflected=bool(model and model.reflected and model.attack_class == draft.attack_class),
                    evidence=model.evidence if model else 0,
                    by_model=model is not None,
                    statements=tuple(draft.statements),
                )
                incidents.append(incident)
        return incidents
