"""From a saved model and a site's flows to the run that adapts it."""

from collections.abc import Sequence

import numpy as np
import torch

from nidscli.findings.grouping import SUSPECT
from nidscli.networks.base import BENIGN_LABEL, UNLABELLED
from nidscli.progress import Progress, no_progress
from nidscli.scoring.model import SavedModel
from nidscli.training.devices import CPU, cpu_threads
from nidscli.training.experiment import Run
from nidscli.training.loop import planned_steps
from nidscli.training.saving import load_network
from nidscli.training.settings import Recipe
from nidscli.training.site.hard_examples import SiteTable, mine_examples
from nidscli.training.site.inversion import invert
from nidscli.training.site.parent import adapted_network
from nidscli.training.site.rehearsal import Rehearsal, highest_held, rehearsal_graphs

_INVERTED_BEYOND = 2.0  # so that noise leaves most inverted flows above the highest logit that is held
_DISPUTED_SHARE = 0.1  # of the flows that the parent flags wrongly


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
    if recipe.site.rehearsal:
        benign = [each.features.take(rows) for each in tables if (rows := each.labels == BENIGN_LABEL).any()]
        # The simulator cannot make up a dataset's own columns.
        simulated = [] if inputs.own else rehearsal_graphs(benign, inputs, recipe, progress)
        teacher, logit = load_network(parent, device), highest_held(recipe) + _INVERTED_BEYOND
        with cpu_threads(recipe.loop.threads):
            inverted = invert(teacher, _undisputed(tables, teacher.classes), examples, logit, recipe)
        rehearsal = Rehearsal(teacher, simulated, inverted, recipe)
    return Run(recipe=recipe, inputs=inputs, classes=classes, train=examples, start=network, penalty=rehearsal)


def _undisputed(tables: Sequence[SiteTable], classes: int) -> list[int]:
    """The parent's labels but for those that it is to unlearn, whose typical flows would pull against the site's."""
    wrong = np.zeros(1 + classes)
    for table in tables:
        verdicts = table.scores.labels(np.full(classes, SUSPECT))
        wrong += np.bincount(verdicts[(table.labels != UNLABELLED) & (table.labels != verdicts)], minlength=len(wrong))
    return [label for label in range(1, len(wrong)) if wrong[label] <= _DISPUTED_SHARE * wrong[1:].sum()]
