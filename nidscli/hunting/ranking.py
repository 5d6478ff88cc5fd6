"""The measures by which conversations are ranked."""

import numpy as np

from nidscli.features.services import SERVICE, service_of
from nidscli.hunting.conversations import Conversations
from nidscli.hunting.groups import Sorted, distinct_count, numbered, total

# Most regular or rare traffic is in order. Each of these says how much of its rank such a conversation keeps.
_ROUTINE, _POPULAR, _KNOWN, _INSIDE, _UNANSWERED, _LOGIN = 0.1, 0.15, 0.6, 0.35, 0.4, 0.5
_ONLY_CLAIMED = 0.6  # an implant may put a popular name in its own headers
_LOGIN_SERVICES = [SERVICE[name] for name in ("shell", "desktop", "ftp", "mail", "database")]  # guessers keep time too
_CROWD_EXPONENT = 0.5
_LASTING_MS = 1_800_000
_LIKE_SIZE = 0.25


def beacon_scores(conversations: Conversations) -> np.ndarray:
    """From 0 to 1: regular, lasting and even in size, to a destination that has no ordinary explanation."""
    rhythm = conversations.rhythm
    covered_ms, observed_ms = rhythm.beats * rhythm.period_ms, conversations.observed_ms
    lasting = np.sqrt(np.minimum(covered_ms / min(observed_ms, _LASTING_MS), 1))
    throughout = np.minimum(covered_ms / observed_ms, 1)
    shape = rhythm.regularity * lasting * (0.6 + 0.4 * throughout) * (0.7 + 0.3 * _evenness(conversations))
    is_login = np.isin(service_of(conversations.service & 0xFFFF), _LOGIN_SERVICES)
    crowd = _crowd(conversations, rhythm.regularity > 0.5) ** _CROWD_EXPONENT
    return shape * _unexplained(conversations, hosted=1) * np.where(is_login, _LOGIN, 1) / crowd


def rarities(conversations: Conversations) -> np.ndarray:
    """From 0 to 1: few hosts call the destination, and it has no ordinary explanation."""
    return _unexplained(conversations, hosted=_KNOWN) / conversations.clients


def _unexplained(conversations: Conversations, hosted: float) -> np.ndarray:
    """`hosted` is for sites on which anybody can publish. They are not rare, but a controller may hide on one."""
    names = conversations.contacts.names
    by_name = np.select([names.hosted, names.popular, names.known], [hosted, _POPULAR, _KNOWN], 1)
    by_name = np.where(conversations.contacts.only_claimed, np.maximum(by_name, _ONLY_CLAIMED), by_name)
    weight = conversations.mean(np.where(conversations.contacts.named, by_name, 1))
    weight *= np.where(conversations.is_routine, _ROUTINE, 1) * np.where(conversations.leaves_home, 1, _INSIDE)
    return weight * (_UNANSWERED + (1 - _UNANSWERED) * conversations.answered)


def _evenness(conversations: Conversations) -> np.ndarray:
    """The share of the contacts in which the client sent about as much as usual."""
    sent = conversations.store.column("src2dst_bytes", conversations.flows)
    sizes = Sorted(conversations.numbers, sent * conversations.contacts.share[conversations.members])
    usual = sizes.quantile(0.5)[sizes.groups]
    return total(sizes.groups, np.abs(sizes.values - usual) <= _LIKE_SIZE * usual, len(conversations)) / sizes.sizes


def _crowd(conversations: Conversations, is_regular: np.ndarray) -> np.ndarray:
    """The hosts at home that call the same destination, or those anywhere that do so at the same pace."""
    count, at_home = len(conversations), conversations.home[conversations.client]
    owner, client = conversations.owner, conversations.client
    neighbours = distinct_count(owner[at_home], client[at_home], count)[owner]
    octave = np.rint(np.log2(np.maximum(conversations.rhythm.period_ms, 1))).astype(np.int64)
    pace = numbered(owner, conversations.service << 8 | octave)
    in_step = distinct_count(pace[is_regular], client[is_regular], count)[pace]
    return np.maximum(np.maximum(neighbours * at_home, in_step), 1)
