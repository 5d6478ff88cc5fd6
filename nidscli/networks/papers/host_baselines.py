"""AH-EAT's baselines: E-GraphSAGE, E-GCN and Anomal-E."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from nidscli.errors import NidsError
from nidscli.networks.base import BENIGN_LABEL, GraphBatch, Heads, Output
from nidscli.networks.encoder import Encoder
from nidscli.networks.papers.ah_eat import HostLayer, HostNetwork, edges_at
from nidscli.networks.settings import NetworkSettings

_CONTAMINATION = 0.04  # the share of benign training flows that Anomal-E flags
_MARGIN = 1e-3  # flows of one pair of hosts tie, and those that tie at the limit are ordinary
_RIDGE = 1e-2  # of the mean variance, added to each component's, so that an idle one cannot decide alone


class EGraphSage(HostNetwork):
    def __init__(self, encoder: Encoder, classes: int, settings: NetworkSettings) -> None:
        super().__init__(encoder, classes, settings)
        self.heads = Heads(self.embedding_width, classes, settings.hierarchy)

    def classify(self, x: Tensor, batch: GraphBatch) -> Output:
        return self.heads(*self.embed(x, batch))


class ConvolutionLayer(HostLayer):
    """w_uv = 1 / sqrt(edges out of u * edges into v)"""

    def weights(self, h: Tensor, source: Tensor, target: Tensor) -> Tensor:
        return (edges_at(source, h.shape[0]) * edges_at(target, h.shape[0])).rsqrt()


class EGcn(EGraphSage):
    layer = ConvolutionLayer


class AnomalE(HostNetwork):
    """E-GraphSAGE trained without labels by Deep Graph Infomax, then a PCA detector fitted to benign embeddings.

    It cannot tell one attack from another, so it gives every flow the training split's shares of the classes.
    """

    centre: Tensor
    whitening: Tensor
    limit: Tensor
    class_prior: Tensor

    def __init__(self, encoder: Encoder, classes: int, settings: NetworkSettings) -> None:
        super().__init__(encoder, classes, settings)
        width = self.embedding_width
        self.discriminator = nn.Linear(width, width, bias=False)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("whitening", torch.eye(width))
        self.register_buffer("limit", torch.zeros(()))
        self.register_buffer("class_prior", torch.zeros(classes))

    def pretraining_loss(self, x: Tensor, batch: GraphBatch) -> Tensor:
        """Tell the graph's embeddings, by its summary, from those of a copy whose flows have changed places."""
        real, corrupt = (self.embed(flows, batch)[0] for flows in (x, x[torch.randperm(len(x), device=x.device)]))
        summary = self.discriminator(real.mean(0).sigmoid())
        return (functional.softplus(-(real @ summary)) + functional.softplus(corrupt @ summary)).mean()

    def end_pretraining(self, batches: Iterable[tuple[GraphBatch, Tensor]]) -> None:
        embeddings, counts = [], torch.ones_like(self.class_prior)
        for batch, labels in batches:
            embeddings.append(self.embed(self.encode(batch), batch)[0][labels == BENIGN_LABEL].float())
            counts += torch.bincount(labels[labels > BENIGN_LABEL] - 1, minlength=self.classes)
        benign = torch.cat(embeddings)
        if len(benign) < 2:
            raise NidsError("Anomal-E needs benign flows to learn from")
        variances, components = torch.linalg.eigh(benign.T.cov().double())
        self.centre.copy_(benign.mean(0))
        self.whitening.copy_(components * (variances + _RIDGE * variances.mean() + 1e-6).rsqrt())
        self.limit.copy_(self._strangeness(benign).kthvalue(max(1, round(len(benign) * (1 - _CONTAMINATION)))).values)
        self.limit += _MARGIN
        self.class_prior.copy_((counts / counts.sum()).log())

    def classify(self, x: Tensor, batch: GraphBatch) -> Output:
        embedding, attention = self.embed(x, batch)
        attack_logit = self._strangeness(embedding.float()) - self.limit
        return Output(attack_logit, self.class_prior.expand(x.shape[0], -1), attention, embedding)

    def _strangeness(self, embedding: Tensor) -> Tensor:
        return ((embedding - self.centre) @ self.whitening).square().sum(1).log1p()
