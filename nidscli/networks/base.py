"""What all networks share: their input, their output, the encoder in front and the heads behind."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nidscli.graphs.arrays import Arrays
from nidscli.networks.bins import GENTLE, STEEP, BinnedLinear
from nidscli.networks.encoder import Encoder
from nidscli.networks.settings import NetworkSettings

UNLABELLED, BENIGN_LABEL = -1, 0  # attack class i has the label i + 1


@dataclass(frozen=True)
class GraphBatch:
    """One window, or several packed together."""

    flow: Tensor
    context: Tensor
    own: Tensor | None = None
    graph: dict[str, Tensor] = field(default_factory=dict)  # what the graph's builder gave: edge_index, degree...

    @classmethod
    def of(cls, tensors: dict[str, Tensor]) -> "GraphBatch":
        graph = dict(tensors)
        return cls(graph.pop("flow"), graph.pop("context"), graph.pop("own", None), graph)

    @classmethod
    def from_arrays(cls, arrays: Arrays, device: torch.device | str = "cpu") -> "GraphBatch":
        return cls.of({name: torch.as_tensor(array, device=device) for name, array in arrays.items()})


class Output(NamedTuple):
    attack_logit: Tensor  # [flows]
    class_logits: Tensor  # [flows, attack classes], given that the flow is an attack
    attention: Tensor  # [flows]; 1 is an even share among the flow's neighbours
    embedding: Tensor  # [flows, any width]

    def named(self) -> dict[str, Tensor]:
        """What the ONNX file gives."""
        return {
            "score": self.attack_logit.sigmoid(),
            "attack_logit": self.attack_logit,
            "class_probability": self.class_logits.softmax(1),
            "attention": self.attention,
            "embedding": self.embedding,
        }

    def log_probabilities(self) -> Tensor:
        """[flows, 1 + attack classes], benign first."""
        logit = self.attack_logit.float().unsqueeze(1)
        attacks = functional.logsigmoid(logit) + self.class_logits.float().log_softmax(1)
        return torch.cat([functional.logsigmoid(-logit), attacks], dim=1)


class Heads(nn.Module):
    """A coarse and a fine head; without `hierarchy`, one softmax over all classes, told in the same two parts."""

    def __init__(self, width: int, classes: int, hierarchy: bool) -> None:
        super().__init__()
        self.linear, self.hierarchy = nn.Linear(width, 1 + classes), hierarchy

    def forward(self, embedding: Tensor, attention: Tensor | None = None) -> Output:
        logits = self.linear(embedding).float()
        first, class_logits = logits[:, 0], logits[:, 1:]
        attack_logit = first if self.hierarchy else class_logits.logsumexp(1) - first
        return Output(attack_logit, class_logits, torch.ones_like(first) if attention is None else attention, embedding)


class Network(nn.Module):
    """A subclass takes the same three arguments and defines `classify`. `classes` counts the attack classes."""

    has_few_shapes = False  # True if it pads its batches. A CPU compiles bfloat16 kernels anew for each shape

    def __init__(self, encoder: Encoder, classes: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.encoder, self.classes, self.settings = encoder, classes, settings

    @property
    def device(self) -> torch.device:
        return self.encoder.mean.device

    def encode(self, batch: GraphBatch) -> Tensor:
        """The standardised features, in which eps is measured: [flows, encoder.width]."""
        return self.encoder(batch.flow, batch.context, batch.own)

    def classify(self, x: Tensor, batch: GraphBatch) -> Output:
        raise NotImplementedError

    def forward(self, batch: GraphBatch) -> Output:
        return self.classify(self.encode(batch), batch)

    @torch.no_grad()
    def run(self, arrays: Arrays) -> dict[str, np.ndarray]:
        """What the ONNX file gives for one window's inputs."""
        output = self.eval()(GraphBatch.from_arrays(arrays, self.device))
        return {name: value.cpu().numpy() for name, value in output.named().items()}

    def prepare(self, x: Tensor, labels: np.ndarray) -> None:
        """Fit what is not learned by gradients. Called once on a new network, with a sample of training flows."""
        for module in self.modules():
            if isinstance(module, BinnedLinear):
                module.fit(x, labels, STEEP if self.encoder.inputs.own else GENTLE)

    def classify_perturbed(self, perturbed: Tensor, batch: GraphBatch) -> Output:
        """The output that an adversarial training step learns from. `batch` holds the clean flows."""
        return self.classify(perturbed, batch)

    def pretraining_loss(self, x: Tensor, batch: GraphBatch) -> Tensor:
        """The loss of the self-supervised stage, for a network that has one."""
        raise NotImplementedError

    def end_pretraining(self, batches: Iterable[tuple[GraphBatch, Tensor]]) -> None:
        """Called once after that stage, without gradients, with every training batch and its labels."""

    def statistics(self, x: Tensor, batch: GraphBatch) -> dict[str, Tensor]:
        """Named values, one for each flow, that the model card summarises over the test split."""
        return {}
