"""Learning curves with Matplotlib."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from qtrail.stats.intervals import margin_of_error
from qtrail.training.curves import Curve
from qtrail.views.figures import COLOURS, literal

PLOT_POINTS = 100
_LABELS = {"return": "Return", "success": "Success rate", "steps": "Steps an episode"}


def plot_curves(curves: Mapping[str, Curve], title: str, ax: Axes | None = None) -> Axes:
    """Each curve's mean over runs, with the 95% band of that mean."""
    ax = ax or plt.subplots(figsize=(6.4, 4), layout="constrained")[1]
    for label, curve in curves.items():
        drawn = len(ax.lines)
        colour, mean = COLOURS[drawn % len(COLOURS)], curve.y.mean(axis=0)
        dashes = ("-", "--", ":")[drawn // len(COLOURS) % 3]
        ax.plot(
            curve.x,
            mean,
            dashes,
            color=colour,
            label=literal(label),
            marker="o" if len(mean) == 1 else "",
        )
        if len(curve.y) > 1:
            margin = margin_of_error(curve.y)
            ax.fill_between(curve.x, mean - margin, mean + margin, color=colour, alpha=0.2, lw=0)
        ax.set(xlabel=curve.axis.capitalize(), ylabel=_LABELS[curve.metric])
        if curve.metric == "success":
            ax.set_ylim(-0.02, 1.02)
    ax.set_title(literal(title))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    ax.legend(frameon=False, fontsize="small")
    return ax
