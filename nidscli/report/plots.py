"""Plots for pages, drawn by matplotlib in colours that suit a light and a dark background."""

import base64
import io

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK = "#7b8496"
COLOURS = ("#3b78dd", "#e0622b", "#2a9d63", "#b455c9", "#c99700", "#17a2b0", "#d9457a", "#8a6d4b")


def new_plot(xlabel: str, ylabel: str, size: tuple[float, float] = (5.6, 3.0)) -> Axes:
    axes = Figure(figsize=size, layout="constrained").add_subplot()
    axes.set_xlabel(xlabel, color=INK)
    axes.set_ylabel(ylabel, color=INK)
    axes.set_prop_cycle(color=COLOURS)
    axes.tick_params(which="both", colors=INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["bottom", "left"]].set_color(INK)
    return axes


def as_image(axes: Axes) -> str:
    """A data URI for an <img>, with a legend of what has a label. The same plot always gives the same bytes."""
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, labelcolor=INK, fontsize="small")
    image = io.BytesIO()
    with rc_context({"svg.hashsalt": "nids"}):
        axes.figure.figure.savefig(image, format="svg", transparent=True, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
