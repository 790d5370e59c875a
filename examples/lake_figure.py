"""Draws the README's picture."""

import matplotlib.pyplot as plt

import qtrail as qt

figure, (curves, policy) = plt.subplots(
    1, 2, figsize=(9.5, 3.8), width_ratios=(3, 2), layout="constrained"
)
# The rivals have the settings that did best on this lake. The Brain has its defaults.
agents = [
    "brain",
    qt.agent("dyna-q-plus", epsilon=0.1, planning=50, kappa=1e-5),
    qt.agent("q-learning", alpha=0.2, epsilon=0, initial_q=1),
]
qt.compare("FrozenLake8x8-v1", agents, episodes=1000, ablations=False).plot(ax=curves)
curves.set_title("Success while learning, against tuned rivals")
qt.solve("FrozenLake8x8-v1").plot_policy(policy).set_title("The exact optimum")
figure.savefig("lake.png", dpi=110)
