import numpy as np
import pytest

from nidscli.features.extraction import protocol_features
from nidscli.features.protocols.marks import COLUMN_OF
from nidscli.flows.events import flow_rows, times_of
from nidscli.flows.labelled import is_attack
from nidscli.flows.table import BENIGN, FIRST_SEEN, LAST_SEEN, UNKNOWN
from nidscli.robustness import traffic
from nidscli.robustness.disguises import DISGUISES, hidden_metadata, in_turn, inside_tls, jittered, like_a_browser
from nidscli.robustness.editing import moving_events
from nidscli.robustness.perturbations import read_fields
from nidscli.robustness.renaming import plausible_name
from tests.robustness.builders import CALLS, MINUTE, REQUEST, assert_valid, capture

SELF_SIGNED = {"service": "tls", "ja4": "t12i050400_aa_bb", "subject": "CN=x", "self_signed": True, "chain_length": 1}


def disguised(traffic, *disguises):
    table, events = in_turn(disguises, *traffic, is_attack(traffic[0]), np.random.default_rng(0))
    assert_valid(read_fields(table))
    assert (np.diff(table[FIRST_SEEN]) >= 0).all() and not table.own
    for part in events.values():
        flows = flow_rows(part)
        assert (table[FIRST_SEEN][flows] <= times_of(part)).all() and (times_of(part) <= table[LAST_SEEN][flows]).all()
    return table, events


def said_by(traffic, label=None):
    """The protocol features that all of the attack's flows have, or all with this label."""
    table, events = traffic
    rows = is_attack(table) if label is None else (table.labels == label) & (table["dst_port"] != 53)
    codes = protocol_features(table, events)[rows]
    return {name for name, column in COLUMN_OF.items() if codes[:, column].all()}


@pytest.mark.parametrize("disguise", [*DISGUISES, hidden_metadata])
def test_other_hosts_traffic_stays_as_it_was(disguise):
    before = capture("botnet", **REQUEST, name="qzkxvwjtrp.top")
    assert said_by(disguised(before, disguise), BENIGN) == said_by(before, BENIGN)


def test_a_browsers_headers_cost_bytes_and_leave_the_reply_and_an_injection():
    before = capture("webattack", **REQUEST, status_code=404)
    after = disguised(before, like_a_browser)
    assert said_by(before) - said_by(after) == {
        *("http_no_agent", "http_old_version", "http_few_headers", "http_no_accept", "http_unreferred")
    }
    assert {"http_browser_headers", "http_referred", "http_not_found", "http_post"} <= said_by(after)
    assert (after[0]["src2dst_bytes"] > before[0]["src2dst_bytes"]).tolist() == is_attack(after[0]).tolist()
    in_the_agent = capture("webattack", **REQUEST, user_agent="() { :; }; /bin/sh -c id")
    assert "injects_shell" in said_by(disguised(in_the_agent, like_a_browser))


def test_a_browsers_hello_leaves_the_certificate():
    _, events = after = disguised(capture("botnet", "tls", 443, **SELF_SIGNED), like_a_browser)
    assert {"tls_offers_h2", "certificate_self_signed"} <= said_by(after) and "tls_no_alpn" not in said_by(after)
    assert events["dialogue"]["message_sizes"][0].as_py() == [517, -400]


@pytest.mark.parametrize("name", [None, "qzkxvwjtrp.top"])
def test_a_controller_gets_a_plausible_name_that_is_looked_up(name):
    table, events = after = disguised(capture("botnet", "tls", 443, name, **SELF_SIGNED), plausible_name)
    assert {"looked_up", "has_name", "name_aliased"} <= said_by(after)
    assert not {"name_random", "name_novel_ending", "tls_no_name", "certificate_self_signed"} & said_by(after)
    assert len(set(events["dns"]["query"].to_pylist())) == 1 and (table.labels == UNKNOWN).sum() == CALLS


def test_a_victim_keeps_its_certificate_and_forged_sources_look_nothing_up():
    victim = said_by(disguised(capture("webattack", "tls", 443, **SELF_SIGNED), plausible_name))
    assert {"looked_up", "certificate_self_signed"} <= victim
    assert "dns" not in disguised(capture("ddos", **REQUEST), plausible_name)[1]


def test_tls_hides_the_requests_and_shows_their_sizes():
    before = capture("botnet", **REQUEST, name="qzkxvwjtrp.top")
    table, events = after = disguised(before, inside_tls)
    assert {"says_tls", "name_random"} <= said_by(after) and not any("http" in name for name in said_by(after))
    assert set(table["dst_port"][is_attack(table)]) == {443} and len(events["http"]) == 1
    assert events["dialogue"]["message_sizes"][0].as_py() == [320, -3900, 80 + 150 + 22, -422]


def test_a_protocol_that_the_attack_needs_is_not_wrapped():
    before = capture("lateral", "smb", 445, share="ADMIN$", action="write")
    assert {"says_windows", "smb_admin_write"} <= said_by(disguised(before, *DISGUISES))


def test_jitter_breaks_the_rhythm_and_keeps_the_order():
    table, _ = disguised(capture("botnet", **REQUEST), jittered)
    waits = np.diff(table[FIRST_SEEN][is_attack(table)]) / MINUTE
    assert waits.min() >= 0.5 and waits.max() <= 1.5 and waits.std() > 0.15


def test_hiding_leaves_no_word_of_the_attack_or_its_look_up():
    _, events = after = disguised(capture("botnet", **REQUEST, name="qzkxvwjtrp.top"), hidden_metadata)
    assert not said_by(after) and "dns" not in events


def test_events_follow_their_flows_to_new_addresses():
    table, events = capture("bruteforce", **REQUEST)
    rng = np.random.default_rng(0)
    table, events = moving_events(table, events, lambda flows: traffic.spread(flows, is_attack(flows), 100, rng))
    clients = [row.as_py() for row in events["http"]["src_ip"]]
    assert clients == [host.astype(">u8").tobytes() for host in table.hosts[table["src_ip"][flow_rows(events["http"])]]]
    assert len(set(clients)) > CALLS - 2
