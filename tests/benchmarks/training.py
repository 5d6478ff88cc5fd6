"""Adversarial training of AH-EAT, against the same network written in plain PyTorch Geometric.

    python -m tests.benchmarks.training [DATA...] [--steps N] [--config FILE]

Both get the same batches, loss and PGD, and start from the same weights; their outputs are compared first. It prints
the flows a second of each as JSON.
"""

import argparse
import json
import time
from itertools import islice
from pathlib import Path

import torch
from torch import nn
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import softmax

from nidscli.bundled import SAMPLES
from nidscli.networks.base import Heads, Network
from nidscli.training.dataset import load_dataset
from nidscli.training.devices import CPU
from nidscli.training.experiment import dataset_run, new_network
from nidscli.training.graphs import TrainingBatches
from nidscli.training.loop import step_loss
from nidscli.training.optimiser import Optimiser
from nidscli.training.settings import chosen_settings, merge_settings


class Attend(MessagePassing):
    def __init__(self, flow):
        super().__init__(aggr="add", flow=flow, node_dim=0)

    def forward(self, edge_index, message, logits, nodes):
        return self.propagate(edge_index, content=message, logits=logits, size=(nodes, nodes)).flatten(1)

    def message(self, content, logits, index, size_i):
        return softmax(logits, index, num_nodes=size_i).unsqueeze(2) * content


class PlainLayer(MessagePassing):
    def __init__(self, ours):
        super().__init__(node_dim=0)
        self.heads, self.content, self.score, self.host = ours.heads, ours.message, ours.score, ours.host
        self.opened, self.received = Attend("target_to_source"), Attend("source_to_target")
        weight = torch.cat([ours.flow.weight, ours.as_source.weight, ours.as_target.weight], dim=1)
        self.update_flow = nn.Linear(*reversed(weight.shape))
        self.update_flow.load_state_dict({"weight": weight, "bias": ours.flow.bias})

    def forward(self, z, edge_index, log_degree):
        message, nodes = self.content(z).unflatten(1, (self.heads, -1)), len(log_degree)
        out, into = (4 * self.score(z).tanh()).chunk(2, dim=1)
        sums = [self.opened(edge_index, message, out, nodes), self.received(edge_index, message, into, nodes)]
        h = self.host(torch.cat([*sums, log_degree], dim=1)).relu()
        return z + self.edge_updater(edge_index, h=h, z=z)

    def edge_update(self, z, h_j, h_i):
        return self.update_flow(torch.cat([z, h_j, h_i], dim=1)).relu()


class PlainAhEat(Network):
    """Takes over the weights of one of ours."""

    heads: Heads

    def __init__(self, ours):
        super().__init__(ours.encoder, ours.classes, ours.settings)
        self.embed, self.mix, self.heads = ours.embed, ours.mix, ours.heads
        self.layers = nn.ModuleList(PlainLayer(layer) for layer in ours.layers)

    def classify(self, x, batch):
        z, log_degree = self.embed(x).relu(), batch.graph["degree"].clamp(max=self.settings.most_degree).log1p() / 4
        for layer in self.layers:
            z = layer(z, batch.graph["edge_index"], log_degree)
        return self.heads(self.mix(z).relu())


def plain_step(network, settings):
    adamw = torch.optim.AdamW(network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay)

    def step(loss):
        adamw.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), settings.clip_norm)
        adamw.step()

    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=[str(SAMPLES / "manifest.csv")])
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--config", type=Path)
    arguments = parser.parse_args()
    recipe = merge_settings(chosen_settings(arguments.config))
    torch.set_num_threads(recipe.loop.threads)
    exact = recipe.changed(mixed_precision=False)
    dataset = load_dataset(arguments.data)
    run = dataset_run(dataset, recipe)
    batches = TrainingBatches(run.train, recipe, CPU)
    items = list(islice(batches.starting_at(0), arguments.steps))

    ours, ours_exact, donor = (new_network(run.train, run.inputs, len(run.classes), recipe) for _ in range(3))
    plain = PlainAhEat(donor)
    torch.testing.assert_close(plain(items[0].batch).attack_logit, ours(items[0].batch).attack_logit)
    runs = {
        "plain PyTorch Geometric": (plain, exact, plain_step(plain, recipe.optimiser)),
        "ours, float32": (ours_exact, exact, Optimiser(ours_exact, recipe.optimiser, 10 * len(items)).step),
        "ours": (ours, recipe, Optimiser(ours, recipe.optimiser, 10 * len(items)).step),
    }
    wall = dict.fromkeys(runs, 0.0)
    for number, item in enumerate(items * 2):  # in turn, so that a busy machine slows all alike
        for name, (network, settings, step) in runs.items():
            began = time.perf_counter()
            step(step_loss(network, item, settings, adversarial=True) / batches.mean_weight)
            if number >= len(items):  # the first round warms up
                wall[name] += time.perf_counter() - began

    flows = sum(len(item.labels) for item in items)
    print(json.dumps({name: flows / seconds for name, seconds in wall.items()}))


if __name__ == "__main__":
    main()
