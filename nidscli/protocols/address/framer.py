"""Recognising DHCP."""

import numpy as np

from nidscli.compiled import subroutine
from nidscli.octets import u8, u32
from nidscli.protocols.framing import CLIENT, EITHER, SERVER
from nidscli.protocols.services import DHCP, UNKNOWN

MAGIC_COOKIE_AT, MAGIC_COOKIE = 236, 0x63825363


@subroutine
def probe(data: np.ndarray) -> tuple[int, int]:
    if (u32(data, MAGIC_COOKIE_AT) == MAGIC_COOKIE) & (1 <= u8(data, 0) <= 2):
        return DHCP, CLIENT if u8(data, 0) == 1 else SERVER
    return UNKNOWN, EITHER
