"""Learning curves with Matplotlib."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from qtrail.stats.intervals import margin_of_error
from qtrail.training.curves import Curve
from qtrail.views.figures import colour, finish, line_style, literal, wrapped

PLOT_POINTS = 100
_LABELS = {"return": "Return", "success": "Success rate", "steps": "Steps an episode"}


def plot_curves(curves: Mapping[str, Curve], title: str, ax: Axes | None = None) -> Axes:
    """Each curve's mean over runs, with the 95% band of that mean."""
    ax = ax or plt.subplots(figsize=(6.4, 4), layout="constrained")[1]
    for label, curve in curves.items():
        ink, mean = colour(len(ax.lines)), curve.y.mean(axis=0)
        marker = "o" if len(mean) == 1 else ""
        ax.plot(
            curve.x, mean, line_style(len(ax.lines)), color=ink, label=literal(label), marker=marker
        )
        if len(curve.y) > 1:
            margin = margin_of_error(curve.y)
            ax.fill_between(curve.x, mean - margin, mean + margin, color=ink, alpha=0.2, lw=0)
        ax.set(xlabel=curve.axis.capitalize(), ylabel=_LABELS[curve.metric])
        if curve.metric == "success":
            ax.set_ylim(-0.02, 1.02)
    ax.set_title(wrapped(title))
    ax.locator_params(axis="x", nbins=5)  # Room for long numbers of steps.
    finish(ax, legend=True)
    return ax
