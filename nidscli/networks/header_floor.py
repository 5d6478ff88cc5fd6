"""Two networks in one: what the headers alone show is a floor under the score, which a disguise cannot lower."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from nidscli.features.catalog import PROTOCOL_CONTEXT, PROTOCOL_FEATURES
from nidscli.features.derived import OF_PACKET_STATISTICS
from nidscli.features.indicators import indicators_without
from nidscli.networks.base import GraphBatch, Network, Output
from nidscli.networks.encoder import Encoder
from nidscli.networks.settings import NetworkSettings

_NOT_IN_NETFLOW = {*OF_PACKET_STATISTICS, *(feature.name for feature in (*PROTOCOL_CONTEXT, *PROTOCOL_FEATURES))}
_OVERRULED = 40.0  # in logits. The choice between the two is steep but has no step, so that devices agree on it
_HANDOVER = 4.0  # for each logit that one network leads by


class HeaderFloor(Network):
    """`main` sees every feature, and `headers` only those of NetFlow. A flow gets the higher of their scores.

    What a flow carried overrules `headers` where an attacker could not have written it: if the server's name is well
    known, or if the class is one whose server is the victim.
    """

    columns: Tensor  # of the standardised features, those that `headers` takes
    calls_out: Tensor  # 1 for each class in which both ends are the attacker's
    lift: Tensor  # by class, in logits: added to the floor of a flow that was read

    def __init__(
        self, member: Callable[..., Network], encoder: Encoder, classes: int, settings: NetworkSettings
    ) -> None:
        super().__init__(encoder, classes, settings)
        unseen = _NOT_IN_NETFLOW | ({*encoder.indicators.names} - {*indicators_without(_NOT_IN_NETFLOW)})
        columns = [place for place, name in enumerate(encoder.features) if name not in unseen]
        self.main = member(encoder, classes, settings)
        narrower = settings.model_copy(update={"width": settings.header_width})
        self.headers = member(Encoder(encoder.inputs, encoder.scaler.take(columns)), classes, narrower)
        self.has_few_shapes = self.main.has_few_shapes
        self.register_buffer("columns", torch.tensor(columns), persistent=False)
        self.register_buffer("calls_out", torch.zeros(classes))
        self.register_buffer("lift", torch.zeros(classes))
        context = encoder.inputs.context
        self._first_carried, self._known_name = context.index(PROTOCOL_FEATURES[0].name), context.index("name_known")

    def name_classes(self, calls_out: Sequence[bool]) -> None:
        self.calls_out.copy_(torch.tensor(calls_out))

    def align(self, gaps: np.ndarray) -> None:
        """`gaps` is how much more each class asks of a flow that was read. The floor makes that good."""
        self.lift.copy_(torch.as_tensor(gaps).relu())

    def prepare(self, x: Tensor, labels: np.ndarray) -> None:
        self.main.prepare(x, labels)
        self.headers.prepare(x[:, self.columns], labels)

    def statistics(self, x: Tensor, batch: GraphBatch) -> dict[str, Tensor]:
        return self.main.statistics(x, batch)

    def classify(self, x: Tensor, batch: GraphBatch) -> Output:
        of_headers = self.headers.classify(x.index_select(1, self.columns), batch)
        return self._higher(self.main.classify(x, batch), of_headers, batch.context)

    def forward(self, batch: GraphBatch) -> Output:
        """Through each one's own encoder, which an export folds into its first layer."""
        return self._higher(self.main(batch), self.headers(batch), batch.context)

    def _higher(self, main: Output, headers: Output, context: Tensor) -> Output:
        is_read = context[:, self._first_carried :].sum(1).clamp(0, 1)
        of_main, of_headers = main.class_logits.softmax(1), headers.class_logits.softmax(1)
        aims_at_server = (0.5 - (of_headers * self.calls_out).sum(1)).relu()
        overruled = is_read * aims_at_server + context[:, self._known_name].clamp(0, 1)
        floor = headers.attack_logit + is_read * (of_headers * self.lift).sum(1) - _OVERRULED * overruled
        lead = (_HANDOVER * (floor - main.attack_logit)).detach().sigmoid()
        classes = of_main.lerp(of_headers, lead[:, None]).clamp(min=torch.finfo(lead.dtype).tiny)
        attention = main.attention.float().lerp(headers.attention.float(), lead)
        return Output(main.attack_logit.maximum(floor), classes.log(), attention, main.embedding)
