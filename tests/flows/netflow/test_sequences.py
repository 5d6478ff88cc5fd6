"""Gaps in sequence numbers: losses make the input incomplete, and nothing else does."""

from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidscli.flows.netflow.sequences import LOST_MESSAGES, LOST_RECORDS
from tests.flows.netflow.builders import (
    NOW_S,
    PLAIN,
    changed,
    data,
    datagrams,
    described,
    ipfix,
    read,
    read_messages,
    template,
    v5,
    v5_record,
    v9,
)
from tests.flows.netflow.test_reader import save

SIZES = [3, 5, 2, 4, 6, 3, 2, 7]
OPTIONS = described([(149, 4, 1), (34, 4, 1)], 300, scopes=1)
STEPS = {  # for a message with one template of flows, one of options, and one options record
    "records": lambda flows: flows + 1,
    "flows": lambda flows: flows,
    "templates too": lambda flows: flows + 3,
    "messages": lambda flows: 1,
}


def message(version, sequence, size, second=0, options=b"", **header):
    header |= {"sequence": sequence % 2**32, "seconds": NOW_S + second}
    if version == 5:
        return v5(*(v5_record(ports=(port, 1000 + second)) for port in range(size)), **header)
    flows = data(*(changed(PLAIN, {7: port, 11: 1000 + second}) for port in range(size)))
    return (v9 if version == 9 else ipfix)(template(PLAIN, version=version), options, flows, **header)


def stream(version, first=0, start=0, **header):
    numbers = accumulate((1 if version == 9 else size for size in SIZES), initial=first)
    return [message(version, *each, start + at, **header) for at, each in enumerate(zip(numbers, SIZES, strict=False))]


def lost(*messages):
    account = read_messages(*messages)[1]
    losses = account.skipped[LOST_RECORDS], account.skipped[LOST_MESSAGES]
    assert account.complete == (losses == (0, 0))
    return losses


@given(
    st.sampled_from([5, 9, 10]),
    st.sampled_from([0, 1000, 2**31, 2**32 - 2, 2**32 - 9]),
    st.sets(st.integers(2, 6), max_size=3),
    st.permutations(range(len(SIZES))),
)
def test_losses_are_counted_exactly_through_reordering_and_wrapping(version, first, dropped, order):
    messages = stream(version, first)
    found = lost(*(messages[at] for at in order if at not in dropped))
    restarts_at_zero = any(
        int.from_bytes(messages[at + 1][{5: 16, 9: 12, 10: 8}[version] :][:4]) == 0 for at in dropped
    )
    if not restarts_at_zero:
        assert found == ((0, len(dropped)) if version == 9 else (sum(SIZES[at] for at in dropped), 0))


@pytest.mark.parametrize("version", [5, 9, 10])
def test_two_messages_are_enough_to_show_a_loss(version):
    assert sum(lost(message(version, 0, 3), message(version, 50_000 + (1 if version == 9 else 3), 3, 1))) == 50_000


@pytest.mark.parametrize("version", [5, 9, 10])
@pytest.mark.parametrize("first", [0, 2, 5000, 3 * 10**9, 2**32 - 100])
def test_a_restart_is_no_loss_and_hides_none(version, first):
    before, after = stream(version, first), stream(version, 0, start=100)
    assert lost(*before, *after) == (0, 0)
    assert sum(lost(*before, *after[:3], *after[4:])) == (1 if version == 9 else SIZES[3])
    assert sum(lost(*before[:3], *before[4:], *after)) == (1 if version == 9 else SIZES[3])


def test_nor_is_a_reboot_or_an_impossible_jump():
    assert lost(*stream(9), *stream(9, 500, start=100, uptime=1000)) == (0, 0)
    assert lost(*stream(10), *stream(10, 10**9, start=100)) == (0, 0)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("counted_after", [False, True])
@pytest.mark.parametrize("domains", [1, 2])
def test_vendors_ways_of_counting(step, counted_after, domains):
    numbers = list(accumulate(map(STEPS[step], SIZES), initial=7))[counted_after:]
    messages = [message(10, numbers[at], size, at, OPTIONS, domain=at % domains) for at, size in enumerate(SIZES)]
    assert lost(*messages) == (0, 0)
    assert sum(lost(*messages[:4], *messages[5:])) == STEPS[step](SIZES[4])


def test_counters_that_stand_still_or_run_side_by_side():
    assert lost(*(message(10, 0, 3, second) for second in range(5))) == (0, 0)
    together = [one for pair in zip(stream(10), stream(10, 90_000), strict=True) for one in pair]
    assert lost(*together) == (0, 0) and lost(*together[:6], *together[7:]) == (SIZES[3], 0)


def test_templates_saved_earlier_and_gaps_between_files_are_no_loss(tmp_path):
    assert lost(v9(template(PLAIN, version=9), sequence=5), *stream(9, 900)) == (0, 0)
    one = stream(10)
    files = save(tmp_path, "a", *one[:2], one[3]), save(tmp_path, "b", one[2], one[4]), save(tmp_path, "c", *one[6:])
    assert all(account.complete for account in read(*files)[1])


def test_messages_sent_to_two_collectors_count_once():
    messages = stream(9)
    for second in (datagrams(messages), datagrams(messages, port=9)):
        table, (account,) = read([datagrams(messages), second])
        assert account.complete and account.duplicates == sum(SIZES) == table["src2dst_packets"].sum() // 3
