"""Times without a zone, a year or seconds."""

import os
from dataclasses import replace
from datetime import timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from nidscli.flows.read import read_inputs
from nidscli.flows.table import FIRST_SEEN, MISSING
from tests.flows.tables.builders import LOGS, START_MS, Flow, argus_row, delimited, iso, read_content, some_flows, stamp

BERLIN = ZoneInfo("Europe/Berlin")


def argus_at(*times):
    return delimited([argus_row(Flow(sport=1024 + number), StartTime=time) for number, time in enumerate(times)])


def starts(table):
    return [iso(time)[:23] for time in table[FIRST_SEEN].tolist()]


def test_a_zone_is_applied_only_to_times_without_one(tmp_path):
    content = argus_at("2024-01-31 13:00:07.25", "31.07.2024 13:00:07", "2024-08-01T13:00:07Z", "1722600000.5")
    table, account = read_content(tmp_path, content, timezone=BERLIN)
    assert starts(table) == [
        *("2024-01-31T12:00:07.250", "2024-07-31T11:00:07.000", "2024-08-01T13:00:07.000", "2024-08-02T12:00:00.500")
    ]
    assert not account.zone_unknown


@pytest.mark.parametrize(
    ("name", "unknown"), [("argus", True), ("cisco-asa", True), ("zeek tsv", False), ("suricata-eve", False)]
)
def test_the_account_says_when_the_zone_is_unknown(tmp_path, name, unknown):
    assert read_content(tmp_path, LOGS[name]([Flow()]))[1].zone_unknown is unknown


def test_a_time_that_nfdump_lacks_is_not_moved_by_the_zone(tmp_path):
    content = LOGS["nfdump csv"]([Flow(start=START_MS)]).replace("2023-11-14 22:13:21", "1969-12-31 19:00:00")
    table, _ = read_content(tmp_path, content, timezone=timezone(timedelta(hours=-5)))
    assert (table[FIRST_SEEN].tolist(), table.duration_ms.tolist()) == ([START_MS + 5 * 3_600_000], [0])


@pytest.mark.parametrize("form", ["%m/%d.%H:%M:%S.%f", "%b %e %H:%M:%S.%f"])
def test_a_date_without_a_year_is_the_last_before_the_file_was_written(tmp_path, form):
    times = (1_704_067_199_500, 1_704_067_200_250)  # either side of New Year 2024
    (path := tmp_path / "log").write_text(argus_at(*(stamp(time, form) for time in times)))
    os.utime(path, (times[1] / 1000 + 9e6,) * 2)
    reading = read_inputs([str(path)])
    assert tuple(reading.table[FIRST_SEEN]) == times and "no year" in reading.inputs[0].notes[0]


@pytest.mark.parametrize("step", [1, 1000, 60_000, 300_000])
def test_flows_carry_the_step_to_which_their_times_were_rounded(tmp_path, step):
    flows = [replace(flow, start=(START_MS + 47_111 * n) // step * step) for n, flow in enumerate(some_flows(60))]
    table, _ = read_content(tmp_path, LOGS["zeek tsv"](flows))
    assert set(table["time_resolution_ms"]) == {MISSING if step == 1 else step}


def test_one_pair_that_talks_on_the_minute_is_rounded_only_if_no_seconds_are_written(tmp_path):
    for form, resolution in (("%Y-%m-%d %H:%M:%S", 1000), ("%Y-%m-%d %H:%M", 60_000), ("%d.%m.%Y %H:%M", 60_000)):
        content = argus_at(*(stamp(START_MS - 20_000 + 60_000 * minute, form) for minute in range(9)))
        assert set(read_content(tmp_path, content)[0]["time_resolution_ms"]) == {resolution}
