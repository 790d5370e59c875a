"""Q-learning's steps a second through qt.train, beside JAX and the tutorial loop, on one core."""

import os
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np

import qtrail as qt
from benchmarks.measure import best_seconds, pin_to_cores, print_table

ALPHA, EPSILON, GAMMA = 0.1, 0.1, 0.99
AGENT = qt.agent("q-learning", alpha=ALPHA, epsilon=EPSILON)
WORLDS = {
    "Slippery 8x8": lambda: qt.world("FrozenLake8x8-v1"),
    "Taxi": lambda: qt.world("Taxi-v4"),
    "Random slippery 16x16": lambda: qt.world("frozen-lake", size=16, map_seed=41, slippery=True),
    "Random 64x64": lambda: qt.world("frozen-lake", size=64, map_seed=42, holes=0.1),
}
STEPS = {256: 100_000, 1: 10_000_000}  # For each number of runs.
JAX_VARIANTS = {
    256: [
        (256, 1, True),
        (256, 2, True),
        (256, 4, True),
        (256, 2, False),
        (64, 2, True),
        (1, 1, False),
    ],
    1: [(1, 1, True), (1, 1, False), (1, 2, False)],
}


def qtrail_rate(world, runs, steps, threads=1):
    def work():
        qt.train(world, AGENT, gamma=GAMMA, steps=steps, seeds=runs, threads=threads)

    return runs * steps / best_seconds(work, 5)


def jax_rate(world, runs):
    """The fastest variant, picked on a short job and then given the same job as qtrail."""
    from benchmarks.jax_q_learning import BLOCK, Variant, build

    def rate(variant, steps, repeats):
        settings = {"alpha": ALPHA, "epsilon": EPSILON, "gamma": GAMMA}
        train = build(world, runs=runs, steps=steps, variant=variant, **settings)
        return runs * steps / best_seconds(lambda: train(0).block_until_ready(), repeats)

    short = BLOCK * (1 if runs > 1 else 100)
    variants = [Variant(*shape) for shape in JAX_VARIANTS[runs]]
    trial, best = max((rate(variant, short, 1), variant) for variant in variants)
    affordable = max(int(trial / runs) // BLOCK * BLOCK, BLOCK)  # About a second.
    return rate(best, min(STEPS[runs], affordable), 3)


def check_that_jax_learns_the_same():
    from benchmarks.jax_q_learning import Variant, build

    world = qt.world("FrozenLake-v1")
    settings = {"runs": 4096, "steps": 20_000, "alpha": ALPHA, "epsilon": EPSILON, "gamma": GAMMA}
    theirs = np.asarray(build(world, variant=Variant(256, 1, True), **settings)(0))
    ours = qt.train(world, AGENT, gamma=GAMMA, steps=20_000, seeds=4096).q
    standard_error = np.sqrt((theirs.var(axis=0) + ours.var(axis=0)) / 4096)
    assert (np.abs(theirs.mean(axis=0) - ours.mean(axis=0)) <= 4 * standard_error).all()


def tutorial_loop(steps):
    env, rng = gym.make("FrozenLake8x8-v1"), np.random.default_rng(0)
    q, state = np.zeros((64, 4)), env.reset(seed=0)[0]
    for _ in range(steps):
        action = env.action_space.sample() if rng.random() < EPSILON else np.argmax(q[state])
        following, reward, ended, out_of_time, _ = env.step(action)
        q[state, action] += ALPHA * (reward + GAMMA * np.max(q[following]) - q[state, action])
        state = env.reset()[0] if ended or out_of_time else following


def against_jax():
    for name, make in WORLDS.items():
        world = make()
        for runs, steps in STEPS.items():
            ours, theirs = qtrail_rate(world, runs, steps), jax_rate(world, runs)
            yield [name, runs, f"{ours / 1e6:.0f}", f"{theirs / 1e6:.0f}", f"{ours / theirs:.1f}x"]


def scaling():
    world = qt.world("FrozenLake8x8-v1")
    rows = []
    for runs, steps in ((256, 200_000), (2, 20_000_000)):
        one, two = (qtrail_rate(world, runs, steps, threads) for threads in (1, 2))
        rows.append([runs, f"{one / 1e6:.0f}", f"{two / 1e6:.0f}", f"{two / one:.2f}x"])
    print_table("Two cores against one, M steps/s", ["Runs", "One", "Two", "Ratio"], rows)


def one_core():
    check_that_jax_learns_the_same()
    header = ["World", "Runs", "qtrail", "JAX", "Ratio"]
    print_table("Q-learning on one core, M steps/s", header, against_jax())
    tutorial = 50_000 / best_seconds(lambda: tutorial_loop(50_000))
    ours = qtrail_rate(qt.world("FrozenLake8x8-v1"), 256, STEPS[256])
    print(f"\nThe tutorial loop makes {tutorial:,.0f} steps/s; qtrail is {ours / tutorial:,.0f}x.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", qt.QtrailWarning)
    if sys.argv[1:] == ["one-core"]:
        pin_to_cores(1)
        one_core()
    else:
        scaling()
        # A process of its own, so that every thread JAX starts is held to the one core.
        command = [sys.executable, "-m", __spec__.name, "one-core"]
        subprocess.run(command, check=True, env=os.environ | {"JAX_PLATFORMS": "cpu"})
