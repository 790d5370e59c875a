"""Examples from chapters 3 and 6 of Sutton and Barto's Reinforcement Learning, 2nd edition."""

from qtrail.agents.double_q import DoubleQ
from qtrail.agents.q_learning import QLearning
from qtrail.agents.sarsa import Sarsa
from qtrail.experiments.reproductions.bench import Bench
from qtrail.experiments.reproductions.report import Report, measured, recomputed
from qtrail.results.solution import Solution
from qtrail.views.panels import Panel
from qtrail.worlds.cliff import Cliff
from qtrail.worlds.gridworld import Gridworld
from qtrail.worlds.max_bias import MaxBias
from qtrail.worlds.windy import Windy


def gridworld(bench: Bench) -> Report:
    """Optimal values of the gridworld (Sutton and Barto, figure 3.5)."""
    world = Gridworld().build()
    v = Solution(world, world.gamma).v
    curve = bench.watch(world, QLearning(), 5000, lambda runs: runs.q[:, 1].max(axis=1), points=50)
    findings = [
        recomputed(f"V*(0,{column})", value, v[column], digits=3)
        for column, value in enumerate((22.0, 24.4, 22.0, 19.4, 17.5))
    ] + [
        recomputed("V*(0,1), more closely", 24.4194, v[1], digits=6),
        measured("  as Q-learning has it after 5,000 steps", curve.y[:, -1], digits=6),
    ]
    panel = Panel("Gridworld", "Learned value of (0,1)", {"q-learning": curve}, {"exact": v[1]})
    return Report(findings, [panel], ["Gamma 0.9."])


def windy(bench: Bench) -> Report:
    """Sarsa in the windy gridworld (Sutton and Barto, example 6.5)."""
    findings, curves, levels = [], {}, {}
    for kings_moves, label, shortest in ((False, "four moves", 15), (True, "king's moves", 7)):
        world = Windy(kings_moves=kings_moves).build()
        curves[label] = bench.train(world, Sarsa(alpha=0.5, epsilon=0.1), 500).curve("steps")
        levels[f"shortest, {label}"] = steps = -Solution(world, 1).value
        findings += [
            recomputed(f"Shortest path, {label}", shortest, steps),
            measured("  Sarsa's steps, episodes 401-500", curves[label].y[:, 400:].mean(axis=1)),
        ]
    panel = Panel("Windy gridworld", "Steps an episode", curves, levels, style={"yscale": "log"})
    return Report(findings, [panel], ["Alpha 0.5, epsilon 0.1, gamma 1."])


def cliff(bench: Bench) -> Report:
    """Q-learning falls off the cliff that Sarsa avoids (Sutton and Barto, example 6.6)."""
    world, findings, curves = Cliff().build(), [], {}
    for kind, theirs in ((QLearning, -50), (Sarsa, -27)):
        runs = bench.train(world, kind(alpha=0.5, epsilon=0.1), 500)
        curves[kind.name] = runs.curve(points=100)
        late = runs.curve().y[:, 400:].mean(axis=1)
        findings.append(recomputed(f"{kind.name}: return, episodes 401-500", theirs, late, 3))
    best = {"optimum": Solution(world, 1).value}
    panel = Panel("Cliff walking", "Return in training", curves, best, style={"ylim": (-120, 0)})
    return Report(findings, [panel], ["Alpha 0.5, epsilon 0.1, gamma 1. The figures are rough."])


def max_bias(bench: Bench) -> Report:
    """Maximisation bias, and Double Q's cure (Sutton and Barto, example 6.7)."""
    world, findings, curves = MaxBias().build(), [], {}
    for kind, theirs in ((QLearning, 12), (DoubleQ, 7)):
        rights = bench.train(world, kind(alpha=0.1, epsilon=0.1), 300).curve("success")
        curves[kind.name] = lefts = rights._replace(y=100 * (1 - rights.y))
        label = f"{kind.name}: goes left at episode 300, %"
        findings.append(recomputed(label, theirs, lefts.y[:, -1], 3))
    style = {"ylim": (0, 100)}
    panel = Panel("Maximisation bias", "Goes left, %", curves, {"least possible": 5}, style=style)
    return Report(findings, [panel], ["Alpha 0.1, epsilon 0.1, gamma 1."])
