"""The neural Q-learner on six rooms, and why its source never converged."""

import numpy as np

from qtrail.agents.approximate import NeuralQ
from qtrail.core.arrays import Array
from qtrail.core.model import Model
from qtrail.experiments.reproductions.bench import Bench
from qtrail.experiments.reproductions.report import Report, measured, recomputed
from qtrail.results.runs import Runs
from qtrail.results.solution import Solution
from qtrail.views.panels import Panel
from qtrail.worlds.six_rooms import GOAL, SixRooms

_STEPS, _POINTS = 100_000, 40
_SOURCE_GAMMA = 1.8


def neural_q(bench: Bench) -> Report:
    """A 2x8 network learns the six rooms' Q at gamma 0.8. At 1.8 there is none to learn."""
    world = SixRooms().build()
    exact, latest = Solution(world, world.gamma).q, {}
    legal = np.isfinite(exact)

    def worst_error(runs: Runs) -> Array:
        latest[runs.agent] = runs
        return np.asarray(100 * np.abs(runs.q[:, legal] / exact[legal] - 1).max(axis=1))

    curves = {
        f"{gradient} gradient": bench.watch(
            world, NeuralQ(gradient=gradient), _STEPS, worst_error, _POINTS
        )
        for gradient in ("semi", "residual")
    }
    learned = latest[NeuralQ()].q
    findings = [
        recomputed(f"Q({room}, {door})", exact[room, door], learned[:, room, door])
        for room, door in np.argwhere(legal)
    ]
    findings += [
        measured(f"Worst error in %, {name}", curve.y[:, -1], 2) for name, curve in curves.items()
    ]
    findings += [
        measured(
            f"Gamma {gamma}: V({GOAL}) after {sweeps} exact updates",
            _after(sweeps, world.require_model(), gamma),
        )
        for gamma in (world.gamma, _SOURCE_GAMMA)
        for sweeps in (10, 20, 40)
    ]
    notes = [
        f"The Q values are the network's after {_STEPS:,} random moves, with the semi-gradient.",
        f"Room {GOAL} keeps paying, so its value is 100 + gamma times itself. At gamma "
        f"{_SOURCE_GAMMA}, the source's, every update multiplies it: no learner can converge.",
    ]
    return Report(findings, [Panel("Six rooms", "Worst error in Q, %", curves, {"5%": 5})], notes)


def _after(sweeps: int, model: Model, gamma: float) -> float:
    """The goal's value, by value iteration from zero. The solver itself refuses gamma above 1."""
    v = np.zeros(model.n_states)
    for _ in range(sweeps):
        q = np.bincount(model.pair, model.reward + gamma * v[model.next_state], model.legal.size)
        v = q.reshape(model.legal.shape).max(axis=1)
    return float(v[GOAL])
