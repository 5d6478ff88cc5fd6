"""A model's scores as one HTML page."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from sklearn.manifold import TSNE
from sklearn.metrics import precision_recall_curve, roc_curve

from nidscli.report.model_documents import EvaluateDocument
from nidscli.report.model_grids import classes_grid, figure, scores_grid
from nidscli.report.pages import render_page
from nidscli.report.plots import COLOURS, INK, as_image, new_plot
from nidscli.scoring.card import Fine, History
from nidscli.text import printable
from nidscli.training.evaluation import Embeddings
from nidscli.training.metrics import Predictions

EMBEDDED_FLOWS, _FEWEST_EMBEDDED = 1200, 5
_MOST_NUMBERED_CLASSES = 16
_LONGEST_NAME = 24
_MARKERS = "os^Dv"


def evaluation_page(
    document: EvaluateDocument, predictions: Predictions, embeddings: Embeddings, names: Sequence[str], history: History
) -> str:
    plots = {
        "Confusion matrix": _confusion(document.fine),
        "t-SNE of the embeddings, with classes sampled evenly": _embeddings(embeddings, names),
        **_curves(document, predictions),
        **_training(history),
    }
    return render_page(
        "evaluation.html",
        document=document,
        figure=figure,
        grids=[scores_grid("Scores", document, document.baselines), classes_grid(document)],
        plots={title: image for title, image in plots.items() if image},
    )


def _plain(name: str) -> str:
    """A dataset names its own classes. To matplotlib, $ begins a formula and a leading _ hides a legend's entry."""
    return printable(name)[:_LONGEST_NAME].replace("$", r"\$").lstrip("_")


def _confusion(fine: Fine) -> str:
    counts, names = np.array(fine.confusion), [_plain(name) for name in fine.by_class]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axes = new_plot("Predicted", "True", (5.6, 4.6))
    shades = LinearSegmentedColormap.from_list("share", [to_rgba(COLOURS[0], 0), to_rgba(COLOURS[0])])
    axes.imshow(np.sqrt(shares), cmap=shades, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    axes.set_xticks(range(len(names)), names, rotation=35, ha="right", size="small")
    axes.set_yticks(range(len(names)), names, size="small")
    if len(names) <= _MOST_NUMBERED_CLASSES:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else INK
            axes.text(column, row, f"{counts[row, column]:,}", ha="center", va="center", size="x-small", color=colour)
    return as_image(axes)


def _curves(document: EvaluateDocument, predictions: Predictions) -> dict[str, str]:
    coarse = document.coarse
    if coarse.roc_auc is None or coarse.recall is None or coarse.false_positive_rate is None:
        return {}
    is_attack = predictions.truth > 0
    roc = new_plot("False-positive rate", "Recall")
    roc.plot(*roc_curve(is_attack, predictions.score)[:2], label=f"AUC {figure(coarse.roc_auc)}")
    roc.plot(coarse.false_positive_rate, coarse.recall, "o", label="at the model's thresholds", clip_on=False)
    roc.set_xscale("symlog", linthresh=1e-3)
    roc.set(xlim=(0, 1), ylim=(0, 1.02))

    precision, recall, _ = precision_recall_curve(is_attack, predictions.score, drop_intermediate=True)
    trade = new_plot("Recall", "Precision")
    trade.step(recall, precision, where="post")
    if coarse.precision is not None:
        trade.plot(coarse.recall, coarse.precision, "o", label="at the model's thresholds", clip_on=False)
    trade.axhline(is_attack.mean(), color=INK, linestyle=":", label="flagging every flow")
    trade.set(xlim=(0, 1.01), ylim=(0, 1.02))
    return {"ROC curve": as_image(roc), "Precision-recall curve": as_image(trade)}


def _training(history: History) -> dict[str, str]:
    if not history.checks:
        return {}
    steps = [check.step for check in history.checks]
    loss, score = new_plot("Step", "Loss"), new_plot("Step", "Validation macro F1")
    loss.plot(steps, [check.loss for check in history.checks], ".-", label="training")
    loss.set_yscale("symlog", linthresh=1e-4)
    for axes in (loss, score):
        axes.axvline(history.kept_step, color=INK, linestyle=":", label="the weights that were kept")
    if history.checks[0].validation_loss is None:
        return {"Training curve: loss": as_image(loss)}
    loss.plot(steps, [check.validation_loss or 0 for check in history.checks], ".-", label="validation")
    score.plot(steps, [check.validation_macro_f1 or 0 for check in history.checks], ".-")
    return {"Training curves: loss": as_image(loss), "Training curves: validation": as_image(score)}


def _embeddings(embeddings: Embeddings, names: Sequence[str]) -> str | None:
    vectors = embeddings.vectors
    if len(np.unique(vectors, axis=0)) < _FEWEST_EMBEDDED or vectors.shape[1] < 2:
        return None
    places = TSNE(perplexity=min(30, (len(vectors) - 1) / 3), max_iter=500, random_state=0).fit_transform(vectors)
    axes = new_plot("", "", (5.6, 4.6))
    for number, label in enumerate(np.unique(embeddings.labels)):
        marker = _MARKERS[number // len(COLOURS) % len(_MARKERS)]
        points = places[embeddings.labels == label].T
        axes.plot(*points, marker, markersize=3.5, alpha=0.75, markeredgewidth=0, label=_plain(names[label]))
    low, high = axes.get_xlim()
    axes.set(xticks=[], yticks=[], xlim=(low, high + 0.35 * (high - low)))  # room for the legend
    return as_image(axes)
