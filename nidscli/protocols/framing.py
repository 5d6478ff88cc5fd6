"""The first half of a protocol: two subroutines that recognise it and cut a stream into messages.

`probe(data, stream)` is shown what was captured of a segment or datagram, and gives a service and who is speaking,
or `(UNKNOWN, EITHER)`. It is tried on a direction's first segments and at each change of speaker, for as long as no
framer follows the stream. So a probe with a weak signature must also require `stream.position == 0` or a port.

`frame(data, stream, peer)` is shown the bytes in hand from a message's start, perhaps none. `peer` is the other
direction, and is left out where it is not needed. It gives:

- `(length, keep)`: the message's length in the stream, and how many of its first bytes the parser wants, or SKIP for
  no message. The rest is passed over by arithmetic. The kept bytes stop early where the capture lacks some.
- `(NEED_MORE, 0)`: it is asked again with more bytes. If `stream.cut`, there are none, and this counts as LOST.
- `(LOST, 0)`: no message starts here. It is asked again at each later segment, with `stream.lost` set.

A datagram is one message whatever length is given. A TLS hello at a message's start hands the connection to TLS.
"""

import numpy as np

ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58
EITHER, CLIENT, SERVER = 0, 1, 2
NEED_MORE, LOST = 0, -1
FOREVER = 1 << 60  # a length: nothing more is wanted of this direction
SKIP = -1
MAX_KEPT = 1 << 17  # of one message

# One direction of a connection.
STREAM = np.dtype(
    [
        # For the framer to read.
        ("position", np.int64),  # of `data` in the stream
        ("in_hand", np.int32),  # the length of `data` on the wire, where a snap length has not cut it
        ("searched", np.int32),  # how much of `data` was there when it last said NEED_MORE
        ("client_port", np.uint16),
        ("server_port", np.uint16),
        ("transport", np.uint8),
        ("service", np.uint8),  # the one that is framed now
        ("from_client", np.bool_),  # a guess by the ports until a SYN or a probe has told
        ("opened", np.bool_),  # the handshake was seen, so position 0 is the true start
        ("lost", np.bool_),  # `data` may start in the middle of a message
        ("cut", np.bool_),  # what follows `data` is not in the capture
        ("new_turn", np.bool_),  # `data` starts a segment, and the peer sent the one before
        ("hashing", np.bool_),  # files are to be hashed, so their content is wanted
        # For the framer to write. They start as zeros.
        ("state", np.int64),
        ("count", np.int64),
        ("content_end", np.int64),  # before this position lies a body, which is never taken for a TLS hello
        ("kind", np.uint8),  # is passed on with each message; under 255
        # For the dissector alone.
        ("segments", np.uint8),
        ("spoke_last", np.bool_),
        ("resumed", np.bool_),
        ("keep", np.int32),
        ("length", np.int64),
        ("skip", np.int64),
        ("time_ns", np.int64),
        ("buffer_start", np.int32),
        ("buffer_size", np.int32),
        ("buffer_room", np.int32),
    ],
    align=True,
)
