"""Which of a case's inputs are read again with new ones: the nearest in time, as far as that is cheap."""

from collections.abc import Sequence

from nidscli.flows.accounting import InputAccount
from nidscli.flows.case.manifest import Entry, Manifest
from nidscli.flows.streams import Source
from nidscli.flows.table import IDLE_TIMEOUT_MS

Span = tuple[int, int]

# Work is counted in packets, of which a core reads about two million a second.
_ROW_WORK, _FILE_WORK = 15, 5_000
FREE_WORK = 1_000_000  # so much is read however far away it is, which makes a small case one reading
ADJACENT_WORK = 1_500_000  # or twice that of the new inputs, for those that their flows may reach into
_SAME_TIME_MS = 1000


def _work(account: InputAccount) -> int:
    return _FILE_WORK + account.packets + _ROW_WORK * (account.flows + account.records + account.protocol_rows)


def choose_neighbours(manifest: Manifest, new: Sequence[Entry], span: Span) -> list[tuple[Entry, Source]]:
    """They leave no gap: nothing is taken from beyond an input with pieces of flows that cannot be read."""
    goes_on = any(entry.account.in_pieces or not entry.span for entry in new)
    adjacent_work = max(ADJACENT_WORK, 2 * sum(_work(entry.account) for entry in new)) * goes_on
    candidates = [entry for entry in reversed(manifest.inputs) if not (entry.account.failed or entry.account.aside)]
    chosen, spent, closed, sides_taken = [], 0, set[int](), set[int]()
    for entry in sorted(candidates, key=lambda entry: _distance(entry.span or span, span)):
        first, last = entry.span or span
        side = (first + last > 2 * span[1]) - (first + last < 2 * span[0])
        if side in closed:
            continue
        is_next = side not in sides_taken or not side
        is_adjacent = is_next and _distance((first, last), span) < IDLE_TIMEOUT_MS and entry.account.in_pieces
        fits = spent + _work(entry.account) <= max(FREE_WORK, adjacent_work * is_adjacent)
        fits &= entry.read_as == new[0].read_as and first >= manifest.trimmed_before_ms
        if fits and (source := entry.source()):
            chosen.append((entry, source))
            spent += _work(entry.account)
            sides_taken.add(side)
        elif entry.account.in_pieces and entry.span:
            if not side:
                return []
            closed.add(side)
    return chosen


def _distance(one: Span, other: Span) -> int:
    """Less than nothing where they overlap."""
    return max(one[0], other[0]) - min(one[1], other[1])


def recorded_together(one: Span | None, other: Span | None) -> bool:
    """Files that follow each other may overlap by the few packets that were out of order."""
    if not one or not other:
        return False
    return -_distance(one, other) > min(_SAME_TIME_MS, (one[1] - one[0]) / 2, (other[1] - other[0]) / 2)
