"""Exact values of Gymnasium's toy-text environments."""

from typing import Any

from qtrail.agents.q_learning import QLearning
from qtrail.experiments.reproductions.bench import EXACT_VALUE, Bench
from qtrail.experiments.reproductions.blackjack import best_blackjack_return
from qtrail.experiments.reproductions.report import Report, recomputed
from qtrail.results.evaluation import Trial
from qtrail.results.solution import Solution
from qtrail.views.panels import Panel

_DIGITS = 10
_QUANTITIES = (
    "V* at 0.9",
    "V* at 0.99",
    "best return in the step limit",
    "the 0.99 policy's return in it",
)
_REFERENCE: list[tuple[str, dict[str, Any], tuple[float, ...]]] = [
    ("FrozenLake-v1", {}, (0.0688909049, 0.5420259320, 0.7441902878, 0.7401648978)),
    ("FrozenLake-v1", {"is_slippery": False}, (0.59049, 0.9509900499, 1, 1)),
    ("FrozenLake8x8-v1", {}, (0.0064111143, 0.4146403618, 0.9132201502, 0.8629553800)),
    ("CliffWalking-v1", {}, (-7.4581341717, -12.2478977001, -13, -13)),
    ("Taxi-v4", {}, (-1.2633230990, 6.3274643149, 7.93, 7.93)),
]
_CHARTED_STEPS = {"FrozenLake-v1": 100_000, "FrozenLake8x8-v1": 400_000, "Taxi-v4": 200_000}


def gymnasium(bench: Bench) -> Report:
    """Exact values of FrozenLake, CliffWalking, Taxi and Blackjack."""
    from qtrail.worlds.gym.importing import from_gymnasium

    findings, panels = [], []
    for name, options, reference in _REFERENCE:
        world = from_gymnasium(name, options)
        best = Solution(world, 0.99)
        ours = (
            Solution(world, 0.9).value,
            best.value,
            Solution(world, 1, world.step_limit).value,
            Trial(best, world, 1).exact_value(world.step_limit),
        )
        titles = [name + (", not slippery: " if options else ": "), *["  "] * 3]
        findings += [
            recomputed(title + quantity, theirs, value, _DIGITS)
            for title, quantity, theirs, value in zip(
                titles, _QUANTITIES, reference, ours, strict=True
            )
        ]
        if name in _CHARTED_STEPS and not options:
            curves = {"q-learning": bench.watch(world, QLearning(), _CHARTED_STEPS[name])}
            panels.append(Panel(name, EXACT_VALUE, curves, {"V* at 0.99": best.value}))
    blackjack = best_blackjack_return()
    findings.append(recomputed("Blackjack-v1: best return", -0.0431131054, blackjack, _DIGITS - 1))
    notes = ["For Gymnasium 1.4. Blackjack has no transition table, so ours is from its rules."]
    return Report(findings, panels, notes)
