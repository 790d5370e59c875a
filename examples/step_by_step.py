"""Learning inside a loop of your own, as on hardware: a heater learns to hold 20 degrees."""

import random

from gymnasium.spaces import Box

import qtrail as qt

weather = random.Random(0)


def wait_a_minute(temperature: float, action: str) -> float:
    """Stands in for switching the heater and reading the thermometer."""
    warming = 1.0 if action == "heat" else 0.0
    return temperature + warming - 0.05 * (temperature - 10) + weather.gauss(0, 0.1)


learner = qt.learner(observations=Box(14, 26, ()), actions=["rest", "heat"], gamma=0.9, bins=12)
temperature = 15.0
for _ in range(5000):
    action = learner.act(temperature)
    temperature = wait_a_minute(temperature, action)
    learner.observe(temperature, reward=-abs(temperature - 20))

policy = learner.policy
for degrees in (18.5, 19.5, 20.5, 21.5):
    print(f"At {degrees} degrees: {policy.act(degrees)}")
