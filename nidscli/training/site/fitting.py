"""From a saved model and a site's flows to the run that adapts it."""

from collections.abc import Sequence

import torch

from nidscli.networks.base import BENIGN_LABEL
from nidscli.progress import Progress, no_progress
from nidscli.scoring.model import SavedModel
from nidscli.training.devices import CPU
from nidscli.training.experiment import Run
from nidscli.training.loop import planned_steps
from nidscli.training.saving import load_network
from nidscli.training.settings import Recipe
from nidscli.training.site.hard_examples import SiteTable, mine_examples
from nidscli.training.site.parent import adapted_network
from nidscli.training.site.rehearsal import Rehearsal, rehearsal_graphs


def site_run(
    parent: SavedModel,
    tables: Sequence[SiteTable],
    classes: tuple[str, ...],
    recipe: Recipe,
    progress: Progress = no_progress,
    device: torch.device = CPU,
) -> Run:
    inputs, network = parent.description.inputs, adapted_network(parent, len(classes), recipe)
    # Only attack labels lengthen training: they may have much to teach, and ordinary traffic has little.
    attack_flows = sum(int((table.labels > BENIGN_LABEL).sum()) for table in tables)
    recipe = recipe.changed(steps=(steps := planned_steps(recipe.loop, attack_flows // recipe.loop.batch_flows)))
    progress("Choosing the flows to learn from", 0, None)
    examples, rehearsal = mine_examples(tables, inputs, recipe, steps, recipe.rng(0)), None
    if recipe.site.rehearsal and not inputs.own:  # the simulator cannot make up a dataset's own columns
        benign = [each.features.take(rows) for each in tables if (rows := each.labels == BENIGN_LABEL).any()]
        rehearsal = Rehearsal(load_network(parent), rehearsal_graphs(benign, inputs, recipe, progress), recipe, device)
    return Run(recipe=recipe, inputs=inputs, classes=classes, train=examples, start=network, penalty=rehearsal)
