"""Features of the turns that a connection's two ends take, which encryption does not hide."""

import numpy as np
import pyarrow.compute as pc

from nidscli.arrow import to_numpy
from nidscli.features.protocols.catalog import MESSAGES
from nidscli.features.protocols.transactions import Codes, Transactions
from nidscli.features.sliding import log_code

_TEXT, _RANDOM = 0.9, 0.9  # the shares from which first bytes count as printable, and as random


def dialogue_codes(dialogues: Transactions) -> Codes:
    lists = dialogues.events["message_sizes"].combine_chunks()
    sizes = to_numpy(pc.list_flatten(lists), np.int32, 0)
    owner = to_numpy(pc.list_parent_indices(lists), np.int64, 0)
    unknown = ~dialogues.text("service").present
    client, server = dialogues.text("client_opening"), dialogues.text("server_opening")
    codes: Codes = {
        "client_opens_as_shell": dialogues.any(client.matches("shell")),
        "server_opens_as_shell": dialogues.any(server.matches("shell")),
        "opens_with_command": dialogues.any(client.matches("command") | server.matches("command")),
        "opens_with_program": dialogues.any(client.matches("program") | server.matches("program")),
        "opens_describing_host": dialogues.any(client.matches("host")),
        "says_unknown": dialogues.most(unknown),
        "server_speaks_first": dialogues.any(owner[(np.diff(owner, prepend=-1) > 0) & (sizes < 0)]),
        "client_messages": dialogues.typical(dialogues.number("client_messages")),
    }
    for end, spoke in (("client", sizes > 0), ("server", sizes < 0)):
        rows = owner[spoke]
        place, by_place = np.arange(len(rows)) - np.searchsorted(rows, rows), np.zeros((MESSAGES, len(dialogues)))
        early = place < MESSAGES
        by_place[place[early], rows[early]] = log_code(np.abs(sizes[spoke][early]))
        text = dialogues.fraction(f"{end}_printable") >= _TEXT
        random = ~text & (dialogues.fraction(f"{end}_entropy") >= _RANDOM)
        codes |= {f"{end}_message_{number}": dialogues.mean(row) for number, row in enumerate(by_place, 1)}
        codes |= {
            f"{end}_after_pause": dialogues.typical(dialogues.number(f"{end}_turns_after_pause")),
            f"{end}_opens_with_text": dialogues.any(unknown & text),
            f"{end}_opens_at_random": dialogues.any(unknown & random),
        }
    return codes
