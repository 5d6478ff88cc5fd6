"""How much of what is kept, decided on a uniform sample of the flows.

A crowd is a great many suspect flows that would fall into one pool: those of one class between two hosts, or else those
of a flood or scan around one host. They also have one protocol and outcome, so that a scan's few open ports are not
lost among the closed. A share of each crowd is kept, and the rest go where most of those went.
"""

from dataclasses import dataclass

import numpy as np

from nidscli.findings.excerpts.view import places_among
from nidscli.flows.table import MISSING
from nidscli.tasks.keyed import Columns, mix

SUSPECT_ROWS = 250_000  # flows and events, down to which crowds are thinned
MOST_LONE_ROWS = 400_000  # of suspects in no crowd. Beyond that, those with the highest scores are kept
COMPANY_ROWS = 400_000
LEAD_ROWS = 60_000  # of the highest scores below those of suspects
SMALLEST_CROWD = 256
_LEAST_SEEN = 4  # flows in the sample, from which a size can be told


@dataclass(frozen=True, kw_only=True)
class Suspicion:
    """What grouping.py makes of a score and a class."""

    least_score: float  # below which a flow joins no incident
    suspect_from: float
    family: np.ndarray  # by class
    is_wide: np.ndarray  # its flows are pooled around one host

    def crowd_keys(self, flows: Columns) -> np.ndarray:
        """Of shape [3, flows]: the pair's, and for those that may be pooled around one host, its two ends'."""
        is_suspect, family = flows["score"] >= self.suspect_from, self.family[flows["kind"]]
        sort = flows["manner"].astype(np.int64) << 16 | 2 * family + is_suspect
        pair, is_wide = mix(flows["client"], flows["server"], sort), self.is_wide[flows["kind"]] | ~is_suspect
        ends = (
            np.where(is_wide, mix(flows[end], 2 * sort + side), pair) for side, end in enumerate(("client", "server"))
        )
        return np.stack([pair, *ends])


@dataclass(frozen=True, kw_only=True)
class Crowds:
    suspicion: Suspicion
    keys: np.ndarray  # those of pairs come first, and then the larger before the smaller
    shares: np.ndarray  # to keep of each, and last 0 for flows in none

    def of(self, flows: Columns) -> np.ndarray:
        """The number of each flow's crowd, or MISSING."""
        crowds = np.full(len(flows["score"]), MISSING, np.int32)
        if len(self.keys) and len(rows := np.flatnonzero(flows["score"] >= self.suspicion.least_score)):
            keys = self.suspicion.crowd_keys({name: column[rows] for name, column in flows.items()})
            places = places_among(self.keys, keys.ravel()).reshape(keys.shape)
            crowds[rows] = places.view(np.uint32).min(axis=0).view(np.int32)  # as unsigned, MISSING comes last
        return crowds


@dataclass(frozen=True, kw_only=True)
class Plan:
    crowds: Crowds
    least_rank: np.uint64  # of a flow in no crowd that is kept
    drops_suspects: bool


def ranks(score: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """In the order of the scores, with ties settled by lot."""
    return score.view(np.uint32).astype(np.uint64) << np.uint64(32) | (lots * (1 << 32)).astype(np.uint64)


def make_plan(sample: Columns, suspicion: Suspicion) -> Plan:
    """The sample has the columns of `View.suspicion`, each flow's `rank`, and the `rows` that it stands for."""
    is_near = sample["score"] >= suspicion.least_score
    near = {name: column[is_near] for name, column in sample.items()}
    keys, caps = (
        suspicion.crowd_keys(near),
        SMALLEST_CROWD << np.arange(max(SUSPECT_ROWS // SMALLEST_CROWD, 1).bit_length()),
    )
    choices = [_crowds(suspicion, keys, near["rows"], cap) for cap in (*caps, np.inf)]
    kept = [_kept_rows(crowds, near) for crowds in choices]
    enough = max(SUSPECT_ROWS, 1.25 * kept[0])  # where thinning does little good, it need not be drastic
    crowds = choices[max(place for place, rows in enumerate(kept) if rows <= enough)]

    lone = (crowds.of(sample) == MISSING) & (is_near | sample["in_period"])
    order = np.flatnonzero(lone)[np.argsort(sample["rank"][lone])[::-1]]
    suspect_rows = sample["rows"][lone & is_near].sum()
    beyond = order[np.cumsum(sample["rows"][order]) > min(suspect_rows, MOST_LONE_ROWS) + LEAD_ROWS]
    least_rank = sample["rank"][beyond[0]] + np.uint64(1) if len(beyond) else np.uint64(0)
    return Plan(crowds=crowds, least_rank=least_rank, drops_suspects=bool(is_near[beyond[:1]].any()))


def _crowds(suspicion: Suspicion, keys: np.ndarray, rows: np.ndarray, cap: float) -> Crowds:
    """A crowded pair is set aside first, so that it does not make a crowd of the few other flows at its hosts."""
    pairs, pair_sizes = _larger_than(cap, keys[0], rows)
    rest = ~np.isin(keys[0], pairs) & (keys[0] != keys[1])
    ends, sizes = _larger_than(cap, keys[1:, rest].ravel(), np.tile(rows[rest], 2))
    order = np.argsort(-sizes, kind="stable")
    shares = cap / np.append(pair_sizes, sizes[order])
    return Crowds(suspicion=suspicion, keys=np.append(pairs, ends[order]), shares=np.append(shares, 0))


def _kept_rows(crowds: Crowds, flows: Columns) -> float:
    crowd = crowds.of(flows)
    return float(flows["rows"] @ np.where(crowd == MISSING, 1, crowds.shares[crowd]))


def _larger_than(cap: float, keys: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those keys, and how many rows each stands for."""
    distinct, places = np.unique_inverse(keys)
    sizes = np.bincount(places, rows, len(distinct))
    larger = (sizes > cap) & (np.bincount(places, minlength=len(distinct)) >= _LEAST_SEEN)
    return distinct[larger], sizes[larger]


@dataclass(frozen=True)
class Company:
    """The other traffic of the hosts, pairs and names in findings. That of a quiet one is kept whole."""

    keys: np.ndarray
    shares: np.ndarray  # to keep of each, and last 0 for other keys

    @classmethod
    def within_bounds(cls, keys: np.ndarray, sample: Columns) -> "Company":
        """The sample has each flow's `company` keys, and the `rows` that it stands for."""
        places = places_among(keys, sample["company"].ravel()).reshape(sample["company"].shape)
        rows, known = np.broadcast_to(sample["rows"][:, None], places.shape), places != MISSING
        seen, sizes = (np.bincount(places[known], weights, len(keys)) for weights in (None, rows[known]))
        for cap in (np.inf, *COMPANY_ROWS >> np.arange(max(COMPANY_ROWS // SMALLEST_CROWD, 1).bit_length())):
            shares = np.append(np.where(seen >= _LEAST_SEEN, np.minimum(cap / np.maximum(sizes, 1), 1), 1), 0)
            if (kept := sample["rows"] @ shares[places].max(axis=1, initial=0)) <= COMPANY_ROWS:
                return cls(keys, shares)
        return cls(keys, shares * COMPANY_ROWS / kept)

    def share(self, keys: np.ndarray) -> np.ndarray:
        """For each flow, from its keys along the first axis."""
        return self.shares[places_among(self.keys, keys.ravel())].reshape(keys.shape).max(axis=0)
