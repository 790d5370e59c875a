"""Users' own functions beside the built-in agent and world that do the same, on one core."""

import warnings

import numpy as np

import qtrail as qt
from benchmarks.measure import best_seconds, pin_to_cores, print_table
from qtrail.kit import below, best_value, epsilon_greedy

RUNS, STEPS = 64, 200_000
LAKE = qt.world("frozen-lake", map="8x8", slippery=True)
ENDS = np.isin(LAKE.board.tiles(0), ["H", "G"]).ravel()
DOWN, RIGHT = np.array([[0, 1, 0, -1], [-1, 0, 1, 0]])


def act(me, state, legal, rng):
    return epsilon_greedy(me.q[state], legal, me.epsilon, rng)


def learn(me, state, action, reward, next_state, next_legal, terminated):
    future = 0.0 if terminated else best_value(me.q[next_state], next_legal)
    me.q[state, action] += me.alpha * (reward + me.gamma * future - me.q[state, action])


def reset(rng):
    return 0


def step(state, action, rng):
    way = (action + below(rng, 3) - 1) % 4
    row, column = min(max(state // 8 + DOWN[way], 0), 7), min(max(state % 8 + RIGHT[way], 0), 7)
    state = 8 * row + column
    return state, 1.0 * (state == 63), ENDS[state]


def rate(world, agent):
    return RUNS * STEPS / best_seconds(lambda: qt.train(world, agent, steps=STEPS, seeds=RUNS))


if __name__ == "__main__":
    warnings.simplefilter("ignore", qt.QtrailWarning)
    pin_to_cores(1)
    settings = {"alpha": 0.1, "epsilon": 0.1}
    built_in = qt.agent("q-learning", **settings)
    rates = {
        "Both built in": rate(LAKE, built_in),
        "Own agent": rate(LAKE, qt.define_agent(act, learn, settings=settings)),
        "Own world": rate(
            qt.define_world(reset, step, states=64, actions=4, step_limit=200), built_in
        ),
    }
    rows = (
        [name, f"{each / 1e6:.0f}", f"{each / rates['Both built in']:.2f}"]
        for name, each in rates.items()
    )
    print_table("Q-learning on the slippery 8x8 lake", ["Code", "M steps/s", "Ratio"], rows)
