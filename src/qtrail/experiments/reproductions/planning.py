"""The mazes of chapter 8 of Sutton and Barto's Reinforcement Learning, 2nd edition."""

import math

from qtrail.agents.dyna_q import DynaQ
from qtrail.agents.dyna_q_plus import DynaQPlus
from qtrail.core.world import World
from qtrail.experiments.reproductions.bench import Bench, first_reaching
from qtrail.experiments.reproductions.report import Report, measured, recomputed
from qtrail.results.solution import Solution
from qtrail.views.panels import Panel
from qtrail.worlds.mazes import BlockingMaze, DynaMaze, ShortcutMaze

_LAST_STEPS, _POINT_STEPS = 1000, 50


def _shortest_path(maze: World) -> int:
    """The only reward is 1 on the last step, so the best value is gamma to the steps before it."""
    return round(math.log(Solution(maze, maze.gamma).value, maze.gamma)) + 1


def dyna_maze(bench: Bench) -> Report:
    """Planning speeds learning in the Dyna maze (Sutton and Barto, figure 8.2)."""
    world, curves = DynaMaze().build(), {}
    shortest = _shortest_path(world)
    findings = [recomputed("Shortest path", 14, shortest)]
    for planning, theirs in ((0, 26), (5, 5), (50, 3)):
        label, agent = (
            f"{planning} planning steps",
            DynaQ(planning=planning, alpha=0.1, epsilon=0.1),
        )
        curves[label] = curve = bench.train(world, agent, 50).curve("steps")
        needed = first_reaching(curve, curve.y.mean(axis=0) <= 2 * shortest)
        findings.append(recomputed(f"Episodes to learn it, {label}", theirs, needed))
    levels, style = {"shortest": shortest}, {"yscale": "log"}
    notes = [
        "Alpha 0.1, epsilon 0.1, gamma 0.95. The figures are rough.",
        "Learned is our choice: the mean episode takes at most twice the shortest path.",
    ]
    return Report(
        findings, [Panel("Dyna maze", "Steps an episode", curves, levels, style=style)], notes
    )


def blocking_maze(bench: Bench) -> Report:
    """Dyna-Q and Dyna-Q+ when the way is blocked (Sutton and Barto, section 8.3)."""
    return _changing(bench, BlockingMaze(), steps=3000, planning=10)


def shortcut_maze(bench: Bench) -> Report:
    """Dyna-Q misses the shortcut that Dyna-Q+ finds (Sutton and Barto, section 8.3)."""
    return _changing(bench, ShortcutMaze(), steps=6000, planning=50)


def _changing(bench: Bench, maze: BlockingMaze | ShortcutMaze, steps: int, planning: int) -> Report:
    world, curves = maze.build(), {}
    findings = [measured("Shortest path after the change", _shortest_path(world))]
    for kind in (DynaQ, DynaQPlus):
        agent = kind(planning=planning, epsilon=0.1, memory=1)
        curves[kind.name] = curve = bench.watch(
            world, agent, steps, lambda runs: runs.batch.ledger["successes"], steps // _POINT_STEPS
        )
        lately = curve.y[:, -1] - curve.y[:, -1 - _LAST_STEPS // _POINT_STEPS]
        findings += [
            measured(f"{kind.name}: goals in {steps:,} steps", curve.y[:, -1]),
            measured(f"  in the last {_LAST_STEPS:,}", lately),
        ]
    panel = Panel(world.name, "Goals so far", curves, events={"the change": maze.change_at})
    notes = [
        "The source has curves and no figures, so the settings are ours: alpha 1, epsilon 0.1, "
        f"{planning} planning steps, kappa {DynaQPlus.kappa}, and a model of the last outcome."
    ]
    return Report(findings, [panel], notes)
