"""The tables in which a model and its scores are shown."""

from collections.abc import Mapping

from nidscli.report.grids import Grid
from nidscli.report.model_documents import CardDocument
from nidscli.scoring.card import Card, Metrics
from nidscli.text import amount, listing

_BASELINES = {"majority": "majority class", "trees": "boosted trees", "parent": "before adapting"}


def figure(value: float | None) -> str:
    """Rounded, but never to perfect."""
    return "-" if value is None else f"{min(max(value, 0.0001), 0.9999) if 0 < value < 1 else value:.4f}"


def scores_grid(title: str, metrics: Metrics, baselines: Mapping[str, Metrics]) -> Grid:
    columns = [_figures(each) for each in (metrics, *baselines.values())]
    header = ["", "this model", *(_BASELINES.get(name, name) for name in baselines)]
    return Grid(title, header, [[name, *(figure(column[name]) for column in columns)] for name in columns[0]])


def classes_grid(metrics: Metrics, trees: Metrics | None = None) -> Grid:
    header = ["class", "flows", "precision", "recall", "F1", *(["F1 of the trees"] if trees else [])]
    rows = []
    for name, figures in metrics.fine.by_class.items():
        rows.append([name, f"{figures.flows:,}", *map(figure, (figures.precision, figures.recall, figures.f1))])
        if trees:
            rows[-1].append(figure(theirs.f1 if (theirs := trees.fine.by_class.get(name)) else None))
    return Grid("By class", header, rows)


def result_grids(card: Card) -> list[Grid]:
    grids = [Grid(table.title, table.columns, table.rows) for table in card.tables]
    if card.test and card.split:
        title = f"On the {amount(card.test.flows, 'test flow')} (split: {card.split.method})"
        grids += [scores_grid(title, card.test, card.baselines), classes_grid(card.test, card.baselines.get("trees"))]
    if card.statistics:
        rows = [[name, *(f"{value:.3f}" for _, value in spread)] for name, spread in card.statistics.items()]
        grids.append(Grid("Inside the network, on the test flows", ["", "mean", "deviation", "5%", "95%"], rows))
    return grids


def data_grids(card: Card) -> list[Grid]:
    grids = []
    if card.split:
        parts = (card.split.train, card.split.validation, card.split.test)
        names = dict.fromkeys(name for part in parts for name in part)
        rows = [[name, *(f"{part.get(name, 0):,}" for part in parts)] for name in names]
        grids.append(Grid("Flows", ["class", "training", "validation", "test"], rows))
    if card.data:
        rows = [
            [source.name, ", ".join(source.origins), ", ".join(source.terms), f"{source.files:,}", f"{source.flows:,}"]
            for source in card.data
        ]
        shown = [column for column in range(5) if any(row[column] for row in rows)]
        header, *rows = (
            [row[i] for i in shown] for row in (["source", "published in", "terms", "files", "flows"], *rows)
        )
        grids.append(Grid("Trained on", header, rows, text_columns=len(shown) - 2))
    return grids


def facts(document: CardDocument) -> dict[str, str]:
    config, checks = document.config, document.history.checks
    defence = f"PGD at eps {config['eps']}" if config.get("eps") else "none"
    steps = f"{amount(checks[-1].step, 'step')} on {document.trained_on}" if checks else "no supervised steps"
    lines = {
        "network": f"{document.arch}, {document.parameters:,} weights, {amount(len(document.features), 'feature')}",
        "classes": listing([f"{name} ({document.thresholds[name]:.3g})" for name in document.classes]),
        "training": f"{steps}, seed {config.get('seed')}; adversarial training: {defence}",
        "made from": document.parent,
        "folder": document.path,
        "SHA-256": document.model.sha256,
    }
    return {name: text for name, text in lines.items() if text}


def _figures(metrics: Metrics) -> dict[str, float | None]:
    coarse, fine = metrics.coarse, metrics.fine
    return {
        "coarse accuracy": coarse.accuracy,
        "coarse macro F1": coarse.macro_f1,
        "recall": coarse.recall,
        "false-positive rate": coarse.false_positive_rate,
        "ROC AUC": coarse.roc_auc,
        "fine accuracy": fine.accuracy,
        "fine macro F1": fine.macro_f1,
        "fine weighted F1": fine.weighted_f1,
    }
