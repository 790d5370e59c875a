"""Q-learning in a live Gymnasium environment, against the environment's own step rate."""

from functools import partial

import gymnasium as gym
import numpy as np

import qtrail as qt
from benchmarks.measure import best_seconds, print_table
from qtrail.core.machine import core_count

STEPS = {
    "FrozenLake8x8-v1": 100_000,
    "CartPole-v1": 100_000,
    "MountainCar-v0": 50_000,
    "Blackjack-v1": 20_000,
    "minigrid:MiniGrid-Empty-8x8-v0": 5_000,
}
# Acting at random while it learns, so that episodes are as long, and resets as many, in every row.
AGENT = "q-learning:epsilon=1"


def bare(name: str, steps: int) -> None:
    """The environment alone, with its actions drawn beforehand."""
    env = gym.make(name)
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist():
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()


def live(world, steps: int, seeds: int = 1, threads: int = 1) -> None:
    qt.train(world, AGENT, steps=steps, seeds=seeds, threads=threads, progress=False)


def step_by_step(name: str, world, steps: int) -> None:
    """The other way round: Python owns the loop and calls the compiled rules."""
    env, learner = gym.make(name), qt.learner(world, AGENT)
    observation, _ = env.reset(seed=0)
    for _ in range(steps):
        observation, reward, terminated, truncated, _ = env.step(learner.act(observation))
        learner.observe(observation, reward, terminated, truncated)
        if terminated or truncated:
            observation, _ = env.reset()


def rates():
    for name, steps in STEPS.items():
        world = qt.world(name, live=True)
        alone = best_seconds(partial(bare, name, steps))
        trained = best_seconds(partial(live, world, steps))
        stepped = 5 * best_seconds(partial(step_by_step, name, world, steps // 5))
        yield (
            world.name,
            f"{steps / alone:,.0f}",
            f"{alone / trained:.0%}",
            f"{alone / stepped:.0%}",
        )


def scaling():
    world, cores, steps = qt.world("CartPole-v1"), core_count(), 50_000
    counts = sorted({1, min(2, cores), cores})
    seconds = [best_seconds(partial(live, world, steps, cores, count)) for count in counts]
    for count, taken in zip(counts, seconds, strict=True):
        yield count, f"{cores * steps / taken:,.0f}", f"{seconds[0] / taken:.2f}x"


def main() -> None:
    header = ["Environment", "Bare steps/s", "qt.train", "qt.learner"]
    print_table("Live Q-learning, as a share of the bare step rate", header, rates())
    print_table(
        "CartPole-v1, a seed for each core", ["Processes", "Steps/s", "Speed-up"], scaling()
    )


if __name__ == "__main__":
    main()
