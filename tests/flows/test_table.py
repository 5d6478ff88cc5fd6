import numpy as np
import pytest

from nidscli.flows.addresses import unique_hosts
from nidscli.flows.table import FIRST_SEEN, FlowTable


@pytest.mark.parametrize("length", [0, 1, 3000])
def test_time_order_breaks_ties_by_every_column_but_the_hosts(length):
    random = np.random.default_rng(0)
    columns = {
        FIRST_SEEN: random.choice([-1, 5, 6, 1 << 62], length),
        "src_port": random.integers(-1, 3, length),
        "src2dst_bytes": random.choice([0, 1 << 55], length),
        "vlan_id": random.integers(3, size=length),
        "dst2src_max_ps": random.choice([np.nan, 1.5, 40], length),
    }
    table = FlowTable(columns={}).with_columns(src_ip=random.integers(9, size=length), **columns)
    np.testing.assert_array_equal(table.time_order(), np.lexsort(list(columns.values())[::-1]))


@pytest.mark.parametrize("highs", [[0], [0, 1, 1 << 63]])
def test_unique_hosts_are_sorted(highs):
    random = np.random.default_rng(0)
    addresses = np.stack(
        [random.choice(np.array(highs, np.uint64), 500), random.integers(40, size=500, dtype=np.uint64)], 1
    )
    hosts, index = unique_hosts(addresses)
    np.testing.assert_array_equal(hosts, np.unique(addresses, axis=0))
    np.testing.assert_array_equal(hosts[index], addresses)
