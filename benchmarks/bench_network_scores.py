"""What the approximating agents learn with their defaults, on seeds that no tuning used."""

import numpy as np

import qtrail as qt
from benchmarks.measure import print_table

FIRST_SEED = 50_000
# World, agent, steps, evaluation episodes, what is measured, and the pass mark.
TASKS = [
    ("CartPole-v1", "dqn", 100_000, 100, "mean_return", 475),
    ("Acrobot-v1", "dqn", 100_000, 100, "mean_return", -100),
    ("MountainCar-v0", "tile-q", 300_000, 100, "mean_return", -120),
    ("gem-field", "dqn", 500_000, 1000, "success_rate", 0.9),
    ("gem-field, 15% rocks", "dqn", 500_000, 1000, "success_rate", 0.9),
]
VARIANTS = {"gem-field, 15% rocks": qt.world("gem-field", obstacles=0.15)}


def row(world, agent, runs, mark, scores, passed):
    spread = f"{np.median(scores):.4g} ({scores.min():.4g} to {scores.max():.4g})"
    seconds = f"{runs.effort.cpu_seconds / len(runs):.1f}"
    count = f"{passed.sum()} of {len(runs)}"
    return world, agent, f"{runs.steps[0]:,}", mark, count, spread, seconds


def rows():
    exact = qt.solve("six-rooms").q
    legal = np.isfinite(exact)
    for agent in ("neural-q", "neural-q:gradient=residual"):
        runs = qt.train("six-rooms", agent, steps=100_000, seeds=100, seed=FIRST_SEED)
        error = np.abs(runs.q[:, legal] / exact[legal] - 1).max(axis=1)
        passed = (runs.gap == 0) & (error < 0.05)
        yield row("six-rooms", agent, runs, "Optimal, worst Q off by under 5%", 100 * error, passed)
    for world, agent, steps, episodes, figure, mark in TASKS:
        runs = qt.train(VARIANTS.get(world, world), agent, steps=steps, seeds=10, seed=FIRST_SEED)
        scores = np.array([getattr(qt.evaluate(run, episodes=episodes), figure) for run in runs])
        name = f"{figure.replace('_', ' ').capitalize()} {mark}"
        yield row(world, agent, runs, name, scores, scores >= mark)


if __name__ == "__main__":
    header = "World", "Agent", "Steps", "Mark", "Seeds that pass", "Median (range)", "Seconds a run"
    print_table("Networks and tiles, with defaults", header, rows())
