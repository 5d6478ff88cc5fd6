"""The protocol features that a flow's sender writes, and so may move within eps."""

import numpy as np
import torch
from torch import Tensor

from nidscli.features.protocols.catalog import MESSAGES
from nidscli.features.protocols.marks import COLUMN_OF
from nidscli.networks.encoder import Encoder

# By the feature that shows a flow to have such a part: the flags in that part, and its amounts.
_PARTS = {
    "http_requests": (
        "http_old_version http_no_host http_numeric_host http_no_agent http_claims_browser http_short_browser_agent "
        "http_browser_headers http_false_browser http_few_headers http_no_accept http_no_cache http_custom_header "
        "http_referred http_unreferred http_cookie http_encoded_post http_describes_host",
        "http_uri_length http_path_depth http_parameters http_longest_word http_path_surprise http_uri_switches "
        "http_request_size http_distinct_uris http_agent_servers",
    ),
    "tls_hello_servers": ("tls_no_name tls_no_alpn tls_offers_h2", "tls_hello_servers"),
    "name_unlisted": ("name_random name_novel_ending name_is_domain", "name_surprise name_length name_digits"),
    "dns_questions": ("dns_random dns_odd_type", "dns_subdomain_length dns_subdomain_odd dns_domain_names"),
    "client_messages": ("", "client_messages client_after_pause"),
    **{f"client_message_{number}": ("", f"client_message_{number}") for number in range(1, MESSAGES + 1)},
}
_LARGEST_CODE = 255
WRITTEN = {
    name: (witness, largest)
    for witness, groups in _PARTS.items()
    for names, largest in zip(groups, (1, _LARGEST_CODE), strict=True)
    for name in names.split()
}


class WrittenCodes:
    """Those of WRITTEN that a network reads, in some flows. They move by whole codes, so a flag needs a large eps."""

    def __init__(self, encoder: Encoder, context: Tensor, eps: float) -> None:
        inputs = encoder.inputs.context
        names = [name for name, (witness, _) in WRITTEN.items() if name in encoder.features and witness in inputs]

        def places(wanted: list[str], among: tuple[str, ...]) -> Tensor:
            return torch.tensor([among.index(name) for name in wanted], dtype=torch.int64, device=context.device)

        self.columns, self._places = places(names, encoder.features), places(names, tuple(WRITTEN))
        self.deviations, codes = encoder.scale[self.columns], context[:, places(names, inputs)]
        has_part = context[:, places([WRITTEN[name][0] for name in names], inputs)] > 0
        self.reach = (eps * self.deviations).floor() * has_part
        self._lowest, self._highest = -codes, codes.new_tensor([WRITTEN[name][1] for name in names]) - codes

    def change(self, point: Tensor) -> Tensor:
        """In codes, for coordinates from -1 to 1."""
        return (point * self.reach).round().clamp(self._lowest, self._highest)

    def of_all(self, change: Tensor, rows: Tensor, flows: int) -> Tensor:
        """The same as [flows, WRITTEN]."""
        return change.new_zeros(flows, len(WRITTEN)).index_put_((rows[:, None], self._places), change)


def add_to_codes(protocol: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Protocol features, with a change of shape [flows, WRITTEN]."""
    changed, columns = protocol.copy(), [COLUMN_OF[name] for name in WRITTEN]
    changed[:, columns] = protocol[:, columns] + change
    return changed
