"""From a saved model and a site's flows to an adapted network. Nothing here touches the disk, but for checkpoints."""

from collections.abc import Sequence

import torch

from nidscli.networks.base import BENIGN_LABEL, Network
from nidscli.networks.config import Config
from nidscli.progress import Progress, no_progress
from nidscli.scoring.card import History
from nidscli.scoring.model import SavedModel
from nidscli.training.adapting import adapted_network
from nidscli.training.checkpoints import Checkpoint
from nidscli.training.corpus.recipe import seeded
from nidscli.training.experiment import Graphs, train_network
from nidscli.training.graphs import LabelledGraph
from nidscli.training.loop import CPU, planned_steps
from nidscli.training.saving import load_network
from nidscli.training.site.lessons import Material, draw_lessons
from nidscli.training.site.rehearsal import Rehearsal, rehearsal_graphs


def fit_to_site(
    parent: SavedModel,
    materials: Sequence[Material],
    classes: tuple[str, ...],
    config: Config,
    progress: Progress = no_progress,
    checkpoint: Checkpoint | None = None,
    device: torch.device = CPU,
) -> tuple[Network, History, list[LabelledGraph]]:
    """The network, its history, and the site's graphs that it was trained on."""
    inputs, network = parent.description.inputs, adapted_network(parent, len(classes), config)
    # Only attack labels lengthen training: they may have much to teach, and ordinary traffic has little.
    attack_flows = sum(int((material.labels > BENIGN_LABEL).sum()) for material in materials)
    steps = planned_steps(config, attack_flows // config.batch_flows)
    progress("Choosing the flows to learn from", 0, None)
    lessons = draw_lessons(materials, inputs, config, steps, seeded(config, 0))
    rehearsal = None
    if config.rehearsal and not inputs.own:  # the simulator cannot make up a dataset's own columns
        site = [each.features.table.take(rows) for each in materials if (rows := each.labels == BENIGN_LABEL).any()]
        rehearsal = Rehearsal(load_network(parent), rehearsal_graphs(site, inputs, config, progress), config, device)
    graphs = Graphs(inputs=inputs, classes=classes, train=lessons, validation=[], test=[])
    fixed = config.model_copy(update={"steps": steps})
    return *train_network(graphs, fixed, progress, checkpoint, device, network, rehearsal), lessons
