"""The hybrid as published: batch normalisation in the graph branch, and a post-norm Transformer."""

from torch import Tensor, nn
from torch.nn import functional

from nidscli.networks.sage_transformer import SageTransformer


class BatchNorm(nn.BatchNorm1d):
    def forward(self, h: Tensor) -> Tensor:
        if self.training and h.shape[0] == 1:  # one flow has no batch statistics
            return functional.batch_norm(h, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        return super().forward(h)


class PublishedSageTransformer(SageTransformer):
    norm, norm_first = BatchNorm, False
