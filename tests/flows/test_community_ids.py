from ipaddress import ip_address
from random import Random

import pyarrow as pa
from communityid import CommunityID, FlowTuple

from nidscli.flows.addresses import parse_addresses
from nidscli.flows.community_ids import community_ids
from nidscli.flows.table import FlowTable
from nidscli.protocols.events import FLOW


def test_they_equal_those_of_the_reference_library():
    random = Random(0)
    tuples = [
        (
            random.choice([6, 17]),
            *(str(ip_address(random.randbytes(size))) for _ in "ab"),
            *random.sample(range(65536), 2),
        )
        for size in (4, 16) * 100
    ]
    columns = dict(
        zip(
            ("protocol", "src_ip", "dst_ip", "src_port", "dst_port"),
            map(pa.array, zip(*tuples, strict=True)),
            strict=True,
        )
    )
    columns |= {end: parse_addresses(columns[end]) for end in ("src_ip", "dst_ip")} | {FLOW: pa.array([-1] * 200)}
    made = community_ids(pa.table(columns), FlowTable(columns={})).to_pylist()
    assert made == [CommunityID().calc(FlowTuple(*one)) for one in tuples]
