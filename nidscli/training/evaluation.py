"""What `nids evaluate` shows besides the figures."""

from dataclasses import dataclass

import numpy as np

from nidscli.graphs.windows import windows
from nidscli.scoring.scorer import Scorer
from nidscli.text import listing
from nidscli.training.dataset import Dataset
from nidscli.training.splits import Role


@dataclass(frozen=True, kw_only=True)
class Embeddings:
    vectors: np.ndarray  # [flows, width]
    labels: np.ndarray


def sample_embeddings(scorer: Scorer, dataset: Dataset, most: int) -> Embeddings:
    """Of test flows, as many of each class as of any other where it has them."""
    labels = np.concatenate([np.where(part.roles == Role.TEST, part.labels, -1) for part in dataset.parts])
    present, rng = np.unique(labels[labels >= 0]), np.random.default_rng(0)
    chosen = np.zeros(len(labels), bool)
    for label in present:
        chosen[rng.permutation(np.flatnonzero(labels == label))[: max(most // len(present), 1)]] = True
    vectors = []
    ends = np.cumsum([len(part.labels) for part in dataset.parts])
    for part, wanted in zip(dataset.parts, np.split(chosen, ends[:-1]), strict=True):
        for rows in windows(part.features, scorer.description.graph):
            if wanted[rows].any():
                outputs = scorer.run(scorer.inputs(part.features, rows), ("embedding",))
                vectors.append(outputs["embedding"][wanted[rows]])
    return Embeddings(vectors=np.concatenate(vectors), labels=labels[chosen])


def cautions(scorer: Scorer, dataset: Dataset) -> list[str]:
    """What would make the figures mislead."""
    trained_on = {digest for source in scorer.description.card.data for digest in source.sha256}
    captures = [part.capture for part in dataset.parts]
    seen = [each.name for each in captures if any(account.sha256 in trained_on for account in each.accounts)]
    notes = []
    if seen:
        notes.append(f"The model was trained on {listing(seen[:3], len(seen))}, so these figures flatter it.")
    if dataset.unseen:
        notes.append(
            f"The model has no class for {listing(dataset.unseen)}. They count as attacks in the coarse figures, "
            "and as errors in the fine ones."
        )
    return notes
