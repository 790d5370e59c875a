"""The advice of `fit` on logs of Gymnasium's control tasks, where a long chain of steps matters.

A value is the return at gamma 0.99. That of the advice is the mean of some fresh episodes.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import gymnasium
import numpy as np
from threadpoolctl import threadpool_limits

import qtrail as qt
from benchmarks.measure import print_table

EPISODES, TRIED_IN, SEEDS, GAMMA, RANDOMNESS = 300, 30, range(1, 5), 0.99, 0.2

RULES = {
    "CartPole-v1": lambda x: x[2] > 0,
    "MountainCar-v0": lambda x: 2 * (x[1] > 0),
    "Acrobot-v1": lambda x: 2 * (x[5] > 0),
}
NAMES = "observations", "actions", "rewards", "next_observations", "terminals", "timeouts"


def play(name: str, act: Callable[[Any], Any], seeds: range) -> Iterator[list[tuple[Any, ...]]]:
    env = gymnasium.make(name)
    for seed in seeds:
        observation, steps = env.reset(seed=seed)[0], []
        while not steps or not any(steps[-1][-2:]):
            following, reward, ended, cut, _ = env.step(action := int(act(observation)))
            steps.append((observation, action, reward, following, ended, cut))
            observation = following
        yield steps


def trial(name: str, seed: int) -> list[float]:
    rule, rng = RULES[name], np.random.default_rng(seed)
    actions = gymnasium.make(name).action_space.n

    def logged(observation: Any) -> Any:
        return rng.integers(actions) if rng.random() < RANDOMNESS else rule(observation)

    episodes = play(name, logged, range(seed * EPISODES, (seed + 1) * EPISODES))
    columns = map(np.array, zip(*(step for each in episodes for step in each), strict=True))
    advice = qt.fit(dict(zip(NAMES, columns, strict=True)), gamma=GAMMA, progress=False)
    tried = play(name, advice.act, range(TRIED_IN))
    value = np.mean([sum(GAMMA**at * step[2] for at, step in enumerate(each)) for each in tried])
    low, high = advice.estimate_interval
    flags = advice.verdict == "better", low <= value <= high
    return [advice.baseline, value, advice.estimate, (high - low) / 2, *flags]


if __name__ == "__main__":
    rows = []
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        for name in RULES:
            found = np.array(list(pool.map(trial, [name] * len(SEEDS), SEEDS)))
            today, value, estimate, width = found[:, :4].mean(axis=0)
            figures = f"{today:.1f}", f"{value:.1f}", f"{estimate:.1f} ± {width:.1f}"
            rows.append(
                [name, str(len(SEEDS)), *figures, *(f"{x:.0f}" for x in found[:, 4:].sum(0))]
            )
    header = [
        "Task",
        "Logs",
        "The log",
        "The advice",
        "Estimate",
        'Says "better"',
        "Holds the truth",
    ]
    print_table("Advice on control tasks", header, rows)
