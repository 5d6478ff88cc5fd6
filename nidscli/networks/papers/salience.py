"""What a network without attention reports in its place."""

from torch import Tensor


def salience(signal: Tensor) -> Tensor:
    """How strongly each flow excites a layer: the root mean square of its row."""
    return signal.detach().float().square().mean(1).sqrt()
