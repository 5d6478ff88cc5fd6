"""The card of a model that was just trained: its test figures beside the baselines', and its limits."""

from collections.abc import Sequence

from nidscli.networks.registry import architecture
from nidscli.networks.settings import NetworkSettings
from nidscli.progress import Progress
from nidscli.scoring.card import Card, Split
from nidscli.scoring.decision import Decision
from nidscli.text import listing
from nidscli.training import baselines
from nidscli.training.dataset import Dataset, data_sources
from nidscli.training.detectors import network_detector, predict
from nidscli.training.experiment import Run, inner_statistics
from nidscli.training.graphs import LabelledGraph
from nidscli.training.metrics import measure
from nidscli.training.plan import Trained
from nidscli.training.request import Request
from nidscli.training.saving import load_network
from nidscli.training.splits import Role

_FEW_FLOWS = 30  # of a class in training


def plain_card(request: Request, settings: NetworkSettings) -> Card:
    parent = request.parent
    return Card(
        summary=architecture(settings.arch, settings.paper).summary,
        parent=f"{parent.description.name} ({parent.sha256[:12]})" if parent else None,
    )


def tested_card(
    request: Request,
    dataset: Dataset,
    trained: Trained,
    for_baselines: Sequence[LabelledGraph],
    decision: Decision,
    progress: Progress,
) -> Card:
    run, network, _ = trained
    counts = {role.name.lower(): dataset.counts(role) for role in (Role.TRAIN, Role.VALIDATION, Role.TEST)}
    card = plain_card(request, network.settings)
    card.data, card.split = data_sources(dataset.captures(Role.TRAIN)), Split(method=dataset.method, **counts)
    card.limits = [*dataset.notes, *dataset_limits(dataset, run, is_tested=bool(counts["test"]))]
    if not counts["test"]:
        return card
    progress("Testing", 0, None)
    card.test = measure(predict(network_detector(network), dataset, dataset.classes, decision), dataset.names)
    card.statistics = inner_statistics(network, dataset, run.recipe)
    others = {"majority": baselines.majority_class(for_baselines, dataset)}
    if request.trees and request.data:
        trees = baselines.tree_detector(network, for_baselines, run.recipe.loop, progress)
        others["trees"] = predict(trees, dataset.only(Role.TEST), dataset.classes, Decision.plain(dataset.classes))
    if parent := request.parent:
        before, detector = parent.description, network_detector(load_network(parent, request.device))
        others["parent"] = predict(detector, dataset, before.classes, before.decision)
    card.baselines = {name: measure(predictions, dataset.names) for name, predictions in others.items()}
    return card


def dataset_limits(dataset: Dataset, run: Run, is_tested: bool) -> list[str]:
    has_addresses = any("src_ip" in part.capture.table for part in dataset.parts)
    rare = [name for name, flows in dataset.counts(Role.TRAIN).items() if flows < _FEW_FLOWS]
    limits = {
        "It reads the dataset's own columns, so it cannot scan captures or other logs.": run.inputs.own,
        "The data has no addresses, so the graph joins no two flows by a host.": run.recipe.network.graph != "none"
        and not has_addresses,
        "A random split tests on the hosts and the very attacks that were trained on; expect much less on another "
        "network.": dataset.method == "random",
        "It was tested on the network that it was trained on; expect less on another.": dataset.method == "time",
        f"Held out but never trained on, so never named rightly: {listing(dataset.unseen)}.": dataset.unseen,
        f"Fewer than {_FEW_FLOWS} training flows: {listing(rare)}.": rare,
        "The data is too small to leave a test split, so nothing says how good the model is.": not is_tested,
    }
    return [sentence for sentence, applies in limits.items() if applies]
