"""Draws the README's picture."""

import matplotlib.pyplot as plt

import qtrail as qt

figure, (curves, policy) = plt.subplots(
    1, 2, figsize=(9.5, 3.8), width_ratios=(3, 2), layout="constrained"
)
agents = ["brain", "dyna-q", "q-learning"]
qt.compare("FrozenLake8x8-v1", agents, episodes=500, ablations=False).plot(ax=curves)
curves.set_title("Success while learning, with default settings")
qt.solve("FrozenLake8x8-v1").plot_policy(policy).set_title("The exact optimum")
figure.savefig("lake.png", dpi=110)
