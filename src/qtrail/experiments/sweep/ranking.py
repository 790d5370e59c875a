"""The winners against each other, over all the worlds."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from qtrail.stats import across_worlds as stats
from qtrail.stats.intervals import Estimate

_THRESHOLDS = 101


def _entries(name: str, found: Estimate) -> dict[str, Any]:
    interval = None if found.low is None else [found.low, found.high]
    return {name: found.mean, f"{name}_interval": interval}


def ranking(scores: Mapping[str, stats.Scores]) -> list[dict[str, Any]]:
    """Agents by the interquartile mean of their normalised scores, the best first."""
    rows = [
        {"agent": label, **_entries("iqm", stats.interquartile_mean(own)), "mean": own.mean()}
        for label, own in scores.items()
    ]
    return sorted(rows, key=lambda row: (-row["iqm"], -row["mean"]))


def pairs(scores: Mapping[str, stats.Scores], order: list[str]) -> list[dict[str, Any]]:
    """Every two agents. `different` allows for how many pairs there are."""
    labels = list(combinations(order, 2))
    p_values = stats.holm([stats.p_value(scores[one], scores[other]) for one, other in labels])
    return [
        {
            "agent": one,
            "rival": other,
            **_entries("improvement", stats.improvement(scores[one], scores[other])),
            "p_value": float(p_value),
            "different": bool(p_value < stats.LEVEL),
        }
        for (one, other), p_value in zip(labels, p_values, strict=True)
    ]


def profiles(scores: Mapping[str, stats.Scores]) -> dict[str, stats.Profile]:
    highest = max(1.0, *(float(own.max()) for own in scores.values()))
    # Just short of the top, where "above" would leave out every optimal run.
    thresholds = np.linspace(0, highest * (1 - 1e-6), _THRESHOLDS)
    return {label: stats.profile(own, thresholds) for label, own in scores.items()}
