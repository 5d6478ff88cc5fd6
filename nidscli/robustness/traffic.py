"""Changes that an attacker can make to its traffic, of any size, applied to the flow table itself.

Each takes the attack's rows (a mask or indices) and a strength, and gives a valid table in time order.
"""

from dataclasses import replace

import numpy as np

from nidscli.features.context import channel_keys
from nidscli.features.orientation import began_at_server, turn
from nidscli.flows.addresses import is_ipv4, unique_hosts
from nidscli.flows.matching import latest_before
from nidscli.flows.table import BENIGN, FIRST_SEEN, LAST_SEEN, MISSING, FlowTable, concatenate
from nidscli.robustness import perturbations
from nidscli.robustness.pinned import PINNED

_EPHEMERAL_PORTS = (32768, 61000)
_COVER_WITHIN_MS = 1000  # how close to an attack flow its benign cover begins
_COPIES_OF_A_SERVER = 4
_DNS_PORT, _LOOKUP_MS = 53, 1000


def pad(table: FlowTable, rows: np.ndarray, strength: float, rng: np.random.Generator) -> FlowTable:
    """Add up to `strength` bytes to each of the attacker's packets, by another amount in each flow."""
    rows = _indices(table, rows)
    small, large = rng.integers(0, int(strength), (2, len(rows)), endpoint=True)
    return _in_order(move(table, rows, {perturbations.PAD_SMALL: small, perturbations.PAD_LARGE: large}))


def delay(table: FlowTable, rows: np.ndarray, strength: float, rng: np.random.Generator) -> FlowTable:
    """Begin each flow up to `strength` seconds late, and pause for up to as long inside it."""
    rows = _indices(table, rows)
    late, pause = rng.integers(0, int(strength * 1000), (2, len(rows)), endpoint=True)
    return _in_order(_shift(move(table, rows, {perturbations.PAUSE: pause}), rows, late))


def jitter(table: FlowTable, rows: np.ndarray, strength: float, rng: np.random.Generator) -> FlowTable:
    """Make each wait between two flows of a channel shorter or longer, by up to the share `strength`."""
    rows = _indices(table, rows)
    if not len(rows := rows[table[FIRST_SEEN][rows] != MISSING]):
        return table
    channel = channel_keys(table)[rows]
    rows, channel = rows[order := np.lexsort((table[FIRST_SEEN][rows], channel))], channel[order]
    begun, first = table[FIRST_SEEN][rows], np.searchsorted(channel, channel)
    drift = np.cumsum(np.diff(begun, prepend=begun[0]) * rng.uniform(-strength, strength, len(rows)))
    late = (drift - drift[first]).astype(np.int64)

    # A look-up moves with the flow that it leads to.
    questions = np.setdiff1d(np.flatnonzero(table["dst_port"] == _DNS_PORT), rows)
    asked = table[FIRST_SEEN][questions]
    led_to = latest_before(table["src_ip"][rows], -begun, table["src_ip"][questions], -asked)
    leads = (led_to != MISSING) & (begun[led_to] - asked <= _LOOKUP_MS)
    return _in_order(_shift(table, np.append(rows, questions[leads]), np.append(late, late[led_to[leads]])))


def slow(table: FlowTable, rows: np.ndarray, strength: float, rng: np.random.Generator) -> FlowTable:
    """Run the attack `strength` times slower: between its flows, and inside them as far as the timeouts allow."""
    rows = _indices(table, rows)
    if not len(rows):
        return table
    begun = table[FIRST_SEEN][rows]
    timed = begun != MISSING
    # A clock tick hides when in it a flow began; without this, a slowed flood would come in bursts.
    elapsed = begun - begun.min(where=timed, initial=begun.max()) + rng.random(len(rows))
    table = move(table, rows, {perturbations.STRETCH: np.maximum(table.duration_ms[rows], 0) * (strength - 1)})
    return _in_order(_shift(table, rows, (elapsed * (strength - 1)).astype(np.int64)))


def spread(table: FlowTable, rows: np.ndarray, strength: float, rng: np.random.Generator) -> FlowTable:
    """Share each attacker's flows among `strength` addresses: its own, and unused ones near it."""
    rows = _addressed(table, _indices(table, rows))
    if not len(rows):
        return table
    by_destination, attackers, _ = _ends(table, rows)
    hosts, senders = _stand_ins(table.hosts, attackers, rng.integers(0, int(strength), len(rows)), rng)
    sources, destinations = table["src_ip"].copy(), table["dst_ip"].copy()
    sources[rows[~by_destination]] = senders[~by_destination]
    destinations[rows[by_destination]] = senders[by_destination]
    return _in_order(replace(table, hosts=hosts).with_columns(src_ip=sources, dst_ip=destinations))


def dilute(
    table: FlowTable, rows: np.ndarray, strength: float, rng: np.random.Generator, *, benign: FlowTable | None = None
) -> FlowTable:
    """Have the attacker send `strength` copies of benign flows with each attack flow, to their servers and new ones.

    The copies are drawn from `benign`, or else from the table's own benign flows, and are labelled benign.
    """
    rows = _addressed(table, _indices(table, rows))
    if benign is None:
        ordinary = np.ones(len(table), bool) if table.labels is None else table.labels == BENIGN
        ordinary[rows] = False
        benign = table.take(ordinary)
    donors = _addressed(benign, np.arange(len(benign)))
    count = round(len(rows) * strength)
    if not count or not len(donors):
        return table
    covered = np.resize(rng.permutation(rows), count)
    copies = benign.take(rng.choice(donors, count))
    copies = turn(copies, began_at_server(copies))
    copies = FlowTable(
        columns={name: copies[name] for name in table.columns},
        hosts=copies.hosts,
        labels=None if table.labels is None else np.full(count, BENIGN, object),
        own={PINNED: copies.own[PINNED]} if PINNED in copies.own and PINNED in table.own else {},
    )
    diluted, added = concatenate([table, copies]), np.arange(len(table), len(table) + count)

    _, attackers, victims = _ends(diluted, covered)
    servers = diluted["dst_ip"][added]
    version = is_ipv4(diluted.hosts)
    unreachable = (servers == attackers) | (version[servers] != version[attackers])
    copy = rng.integers(1, _COPIES_OF_A_SERVER, count, endpoint=True) * (unreachable | (rng.random(count) < 0.5))
    hosts, servers = _stand_ins(diluted.hosts, np.where(unreachable, victims, servers), copy, rng)
    new = {"src_ip": attackers, "dst_ip": servers}
    if "src_port" in table:
        ports = copies["src_port"]
        new["src_port"] = np.where(ports >= 1024, rng.integers(*_EPHEMERAL_PORTS, count), ports)
    if FIRST_SEEN in table:
        begun = table[FIRST_SEEN][covered]
        late = np.maximum(begun + rng.integers(-_COVER_WITHIN_MS, _COVER_WITHIN_MS, count), 0)
        new[FIRST_SEEN] = np.where(begun == MISSING, MISSING, late)
        new[LAST_SEEN] = np.where(begun == MISSING, MISSING, late + np.maximum(copies.duration_ms, 0))
    columns = {name: np.concatenate([diluted[name][: len(table)], values]) for name, values in new.items()}
    return _in_order(replace(diluted, hosts=hosts).with_columns(**columns))


def _in_order(table: FlowTable) -> FlowTable:
    """Without times there is no order to restore, and sorting by ports would put like flows in one window."""
    return table.in_time_order() if (table[FIRST_SEEN] != MISSING).any() else table


def _indices(table: FlowTable, rows: np.ndarray) -> np.ndarray:
    return np.arange(len(table))[rows]


def _addressed(table: FlowTable, rows: np.ndarray) -> np.ndarray:
    return rows[(table["src_ip"][rows] != MISSING) & (table["dst_ip"][rows] != MISSING)]


def _ends(table: FlowTable, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether each flow's destination is the attacker, then the attacker and the victim."""
    flows = table.take(rows)
    turned = began_at_server(flows) | perturbations.sent_by_destination(perturbations.read_fields(flows))
    source, destination = flows["src_ip"], flows["dst_ip"]
    return turned, np.where(turned, destination, source), np.where(turned, source, destination)


def move(table: FlowTable, rows: np.ndarray, by_move: dict[int, np.ndarray]) -> FlowTable:
    """Make these PERTURBATIONS in the flows with these indices, each by its own amount."""
    amounts = np.zeros((len(rows), len(perturbations.PERTURBATIONS)))
    for move, amount in by_move.items():
        amounts[:, move] = amount
    turned = began_at_server(table)
    table = turn(table, turned)
    flow = perturbations.read_fields(table.take(rows))
    return turn(
        perturbations.add_to_fields(table, rows, perturbations.perturb_fields(flow, amounts, peer_waits=True) - flow),
        turned,
    )


def _shift(table: FlowTable, rows: np.ndarray, milliseconds: np.ndarray) -> FlowTable:
    times = {name: table[name].copy() for name in (FIRST_SEEN, LAST_SEEN) if name in table}
    for column in times.values():
        column[rows] += np.where(column[rows] == MISSING, 0, milliseconds)
    return table.with_columns(**times)


def _stand_ins(
    hosts: np.ndarray, originals: np.ndarray, copy: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """More hosts, and the number of each original's `copy`-th stand-in among them. Copy 0 is the original."""
    wanted, copies = copy > 0, int(copy.max()) + 1
    pairs, which = np.unique(originals[wanted].astype(np.int64) * copies + copy[wanted], return_inverse=True)
    numbers = originals.copy()
    numbers[wanted] = len(hosts) + which
    return np.concatenate([hosts, _unused_neighbours(hosts, hosts[pairs // copies], rng)]), numbers


def _unused_neighbours(hosts: np.ndarray, near: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A new address for each of `near`, in its /24 where there is room, since that keeps the kind of address."""
    found, waiting, attempt = near.copy(), np.arange(len(near)), 0
    while len(waiting):
        # Every other attempt doubles the block. Its last byte is never a network's or a broadcast address's.
        block = rng.integers(0, 1 << min(attempt // 2, 24), len(waiting), np.uint64) << np.uint64(8)
        last_byte = rng.integers(1, 255, len(waiting), np.uint64)
        found[waiting, 1] = ((near[waiting, 1] & ~np.uint64(0xFF)) ^ block) | last_byte
        _, number = unique_hosts(np.concatenate([hosts, found]))
        waiting = waiting[np.bincount(number)[number[len(hosts) + waiting]] > 1]
        attempt += 1
    return found
