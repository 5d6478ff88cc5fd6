"""An add to a case that is too large to be judged again: its new flows are scored, and grouped with a watchlist."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nidscli import __version__
from nidscli.case import context
from nidscli.case.adding import Added
from nidscli.case.watchlist import Watchlist
from nidscli.features.catalog import CONTEXT_INPUT
from nidscli.findings.grouping import score_bounds
from nidscli.findings.incident import Incident
from nidscli.findings.pipeline import Scored
from nidscli.flows import segments
from nidscli.flows.case.caches import Caches
from nidscli.flows.case.entry import as_read
from nidscli.flows.case.folder import Case
from nidscli.flows.case.manifest import Manifest, Part
from nidscli.flows.case.parts import Stored, flow_keys, read_parts
from nidscli.progress import Progress
from nidscli.scoring.decision import Decision
from nidscli.scoring.scores import Scores
from nidscli.store.memory import Store

if TYPE_CHECKING:
    from nidscli.scoring.scorer import Scorer

SMALL_ROWS = 500_000  # flows and events. Up to this, every add judges the whole case
_WATCHLIST = "watchlist"


def is_large(manifest: Manifest) -> bool:
    return sum(part.rows for part in manifest.parts) > SMALL_ROWS


def caches_of(case: Case) -> Caches:
    code = repr((__version__, CONTEXT_INPUT))
    return Caches(case, hashlib.sha256(code.encode()).hexdigest())


@dataclass
class LargeCase:
    """It keeps the context of its latest parts, and a watchlist that one model has scored."""

    caches: Caches
    model: str  # its digest
    progress: Progress

    def __post_init__(self) -> None:
        numbers = self.caches.numbers(_WATCHLIST) if self.caches.case.manifest.caches.get("model") == self.model else []
        arrays = self.caches.get(_WATCHLIST, numbers[0]) if numbers else None
        self.watchlist = Watchlist.from_arrays(arrays) if arrays else None

    def within_reach(self, parts: Sequence[Part]) -> list[Part]:
        """Of these, or else of the newest."""
        period = context.period_of(parts or self.caches.case.manifest.parts[-1:])
        return [part for some in context.around(self.caches, *period) for part in some]

    def can_follow(self, added: Added) -> bool:
        fits = sum(part.rows for part in added.written) <= segments.WHOLE_ROWS
        return self.watchlist is not None and fits and len(added.written) < len(self.caches.case.manifest.parts)

    def follow(self, added: Added, scorer: "Scorer", decision: Decision) -> tuple[Watchlist, Store]:
        """The new parts, scored, among the watchlist."""
        assert self.watchlist
        case, every = self.caches.case, self.watchlist
        new = {part: as_read(held or read_parts(case, [part])) for part, held in added.written.items()}
        if new:
            context.prepare(self.caches, [one for one in self.within_reach(list(new)) if one not in new], self.progress)
            self.progress("Scoring the new flows", 0, None)
            fresh = self._scored(new, scorer)
            replaced = np.concatenate([*added.replaced, flow_keys(fresh.table)])
            every = Watchlist.joined([every.without(replaced, [fresh.events]), fresh])
        least_score, suspect_from = score_bounds(decision, scorer.description.classes)
        channel_flows, near = np.zeros(len(every.features), np.int32), every.scores.score >= least_score
        channel_flows[near] = context.count_rows(self.caches, "channel", every.channel_hashes()[near])
        return every.store(channel_flows, suspect_from)

    def _scored(self, new: dict[Part, Stored], scorer: "Scorer") -> Watchlist:
        measured, classes = context.measure(self.caches, new), len(scorer.description.classes)
        parts = [
            Watchlist.of(features, stored.events, Scores.empty(len(features), classes))
            for features, stored in zip(measured, new.values(), strict=True)
        ]
        fresh = Watchlist.joined(parts)
        return Watchlist.of(fresh.features, fresh.events, scorer.score(fresh.features))

    def forget(self) -> None:
        """A small case needs only the look-ups that name its next flows."""
        self.caches.keep(_WATCHLIST, set())
        context.keep_only(self.caches, self.within_reach([]) if self.caches.case.manifest.parts else [])

    def remember(
        self,
        scored: Scored,
        held: Watchlist | None,
        findings: Sequence[Incident],
        decision: Decision,
        judged: Sequence[Part],
    ) -> None:
        """Make ready for the next add. Without `held`, the `judged` parts were scored afresh."""
        store, manifest = scored.store, self.caches.case.manifest
        least_score, _ = score_bounds(decision, scored.scorer.description.classes)
        kept = held or Watchlist.of(scored.features, store.event_tables(), scored.scores)
        if not held:
            kept.channel_flows[:] = store.channel_flows(slice(None))
        kept = kept.thinned(store, findings, least_score)
        if not held and self.watchlist and len(judged) < len(manifest.parts):
            kept = Watchlist.joined([self.watchlist.outside(*context.period_of(judged)), kept])
        number = self.caches.case.new_number()
        self.caches.put(_WATCHLIST, number, kept.outside(0, manifest.trimmed_before_ms).arrays())
        self.caches.keep(_WATCHLIST, {number})
        manifest.caches["model"] = self.model
        latest = self.within_reach([])
        context.prepare(self.caches, latest, self.progress)
        context.keep_only(self.caches, [*latest, *(self.within_reach(judged) if held else ())])
