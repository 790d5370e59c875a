"""A world of your own: a gambler who must turn some coins into 20 with an unfair coin."""

import qtrail as qt
from qtrail.kit import below, uniform

TARGET, HEADS = 20, 0.4


def reset(rng):
    return 1 + below(rng, TARGET - 1)


def step(coins, stake, rng):
    coins += stake + 1 if uniform(rng) < HEADS else -(stake + 1)
    return coins, 1.0 if coins == TARGET else 0.0, coins == 0 or coins == TARGET


gambler = qt.define_world(
    reset,
    step,
    name="gambler",
    states=TARGET + 1,
    actions=[f"bet {stake}" for stake in range(1, 11)],
    legal=[[stake <= min(coins, TARGET - coins) for stake in range(1, 11)] for coins in range(21)],
    goals=[TARGET],
    gamma=1,
)

if __name__ == "__main__":
    model = qt.train(gambler, steps=2_000_000)[0]
    print(qt.evaluate(model, episodes=100_000))
