"""The card of a model that was just trained: its test figures beside the baselines', and its limits."""

from nidscli.networks.base import Network
from nidscli.networks.config import Config
from nidscli.networks.registry import architecture
from nidscli.progress import Progress
from nidscli.scoring.card import Card, Split
from nidscli.scoring.decision import Decision
from nidscli.text import listing
from nidscli.training import baselines
from nidscli.training.dataset import Dataset
from nidscli.training.experiment import Graphs, inner_statistics, predict
from nidscli.training.metrics import measure
from nidscli.training.request import Request
from nidscli.training.saving import load_network
from nidscli.training.splits import Role

_FEW_FLOWS = 30  # of a class in training


def plain_card(request: Request) -> Card:
    config, parent = request.config, request.parent
    return Card(
        summary=architecture(config.arch).summary + (", as published" if config.paper else ""),
        parent=f"{parent.description.name} ({parent.sha256[:12]})" if parent else None,
        trained_on=request.device.type,
    )


def tested_card(
    request: Request, dataset: Dataset, graphs: Graphs, network: Network, decision: Decision, progress: Progress
) -> Card:
    counts = {role.name.lower(): dataset.counts(role) for role in (Role.TRAIN, Role.VALIDATION, Role.TEST)}
    card = plain_card(request)
    card.data, card.split = dataset.sources(), Split(method=dataset.method, **counts)
    card.limits = [*dataset.notes, *dataset_limits(dataset, graphs, request.config)]
    if not graphs.test:
        return card
    progress("Testing", 0, None)
    card.test = measure(predict(network, graphs.test, dataset.classes, decision), dataset.names)
    card.statistics = inner_statistics(network, graphs.test)
    others = {"majority": baselines.majority_class(graphs)}
    if request.trees and request.data:
        others["trees"] = baselines.trees(network, graphs, progress)
    if parent := request.parent:
        before = parent.description
        others["parent"] = predict(load_network(parent, request.device), graphs.test, before.classes, before.decision)
    card.baselines = {name: measure(predictions, dataset.names) for name, predictions in others.items()}
    return card


def dataset_limits(dataset: Dataset, graphs: Graphs, config: Config) -> list[str]:
    tables = [part.features.table for part in dataset.parts]
    rare = [name for name, flows in dataset.counts(Role.TRAIN).items() if flows < _FEW_FLOWS]
    limits = {
        "It reads the dataset's own columns, so it cannot scan captures or other logs.": graphs.inputs.own,
        "The data has no addresses, so the graph joins no two flows by a host.": config.graph != "none"
        and not any("src_ip" in table for table in tables),
        "A random split tests on the hosts and the very attacks that were trained on; expect much less on another "
        "network.": dataset.method == "random",
        "It was tested on the network that it was trained on; expect less on another.": dataset.method == "time",
        f"Held out but never trained on, so never named rightly: {listing(dataset.unseen)}.": dataset.unseen,
        f"Fewer than {_FEW_FLOWS} training flows: {listing(rare)}.": rare,
        "The data is too small to leave a test split, so nothing says how good the model is.": not graphs.test,
    }
    return [sentence for sentence, applies in limits.items() if applies]
