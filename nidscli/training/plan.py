"""What the driver in pipeline.py asks of a kind of training: which networks to train, and what to save of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from nidscli.flows.accounting import InputAccount
from nidscli.networks.base import Network
from nidscli.scoring.card import Card, History
from nidscli.scoring.decision import Decision
from nidscli.training.experiment import Run
from nidscli.training.graphs import LabelledGraph

MAIN_RUN = ""


class Trained(NamedTuple):
    run: Run
    network: Network
    history: History

    @property
    def graphs(self) -> Sequence[LabelledGraph]:
        return self.run.train


@dataclass(frozen=True, kw_only=True)
class Result:
    """A model to save."""

    folder: Path
    trained: Trained
    decision: Decision
    card: Card
    typical_benign: dict[str, float | None] | None = None  # where the training graphs are no fair sample


class Plan(Protocol):
    """Made from a Request and a Progress. Making it reads the data and merges the settings."""

    accounts: list[InputAccount]  # of every file that was read

    def runs(self) -> Iterator[tuple[str, Run]]:
        """Each with a name, which tells its checkpoint from the others."""

    def conclude(self, trained: Mapping[str, Trained]) -> list[Result]:
        """Set the thresholds and measure. The first result is the model for `--out`."""
