import numpy as np
import pytest

from nidscli.features.domains import hashes, is_listed
from nidscli.features.protocols.marks import COLUMN_OF
from nidscli.flows.events import flow_rows, times_of
from nidscli.flows.table import BENIGN, FIRST_SEEN, UNKNOWN
from nidscli.training.simulator import attacks, ordinary
from nidscli.training.simulator.attacks import implants, intrusions, probing
from nidscli.training.simulator.ordinary import internet, machines
from nidscli.training.simulator.payloads import names
from nidscli.training.simulator.simulation import play_stories, simulate


def test_every_story_has_events_that_belong_to_its_flows():
    stories = list(dict.fromkeys((*attacks.STORIES, *ordinary.STORIES)))
    tables, whole, events = play_stories(stories, np.random.default_rng(0))
    assert len(tables) == len(stories) and len(whole) == sum(map(len, tables))
    assert {"dns", "http", "tls", "smb", "rpc", "login", "file", "dialogue"} == set(events)
    for part in events.values():
        assert np.array_equal(times_of(part), whole[FIRST_SEEN][flow_rows(part)])
        assert (np.diff(times_of(part)) >= 0).all()


@pytest.mark.parametrize(
    ("story", "shown", "never"),
    [
        (implants.dns_tunnel, "dns_subdomain_odd", "dns_popular"),
        (implants.generated_domains, "dns_random", "dns_used"),
        (implants.reverse_shell, "server_speaks_first", "says_http"),
        (intrusions.guessing_in_one_connection, "login_refused", "login_succeeded"),
        (machines.scheduled_logins, "login_succeeded", "login_refused"),
        (internet.reverse_lookups, "dns_questions", "dns_random"),
        (probing.port_scan, None, "says_http"),
    ],
)
def test_flows_carry_what_their_story_tells(story, shown, never):
    told = list(simulate([story] * 6, np.random.default_rng(1)))
    labels, protocol = np.concatenate([table.labels for table, _ in told]), np.concatenate([codes for _, codes in told])
    attack = (labels != BENIGN) & (labels != UNKNOWN)
    codes = protocol[attack if attack.any() else labels == BENIGN]
    assert not codes[:, COLUMN_OF[never]].any()
    assert shown is None or (codes[:, COLUMN_OF[shown]] > 0).mean() > 0.3


def test_the_real_names_have_the_standing_that_they_stand_for():
    assert is_listed("popular", hashes(names.POPULAR)).all()
    assert is_listed("known", hashes(names.KNOWN)).all() and not is_listed("popular", hashes(names.KNOWN)).any()
