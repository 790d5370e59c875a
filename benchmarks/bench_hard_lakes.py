"""The Brain on random slippery lakes with a fifth of holes, some of which can hardly be crossed."""

import warnings

import numpy as np

import qtrail as qt
from benchmarks.measure import print_table

MAP_SEEDS = range(70_000, 70_300)  # No default was chosen on these.
HARD = 0.05  # An optimum below this.


def row(size):
    found = []
    for seed in MAP_SEEDS:
        world = qt.world("frozen-lake", size=size, map_seed=seed, slippery=True)
        early = qt.train(world, "brain", episodes=100, seed=seed)
        late = qt.train(world, early, episodes=1900)
        found.append([runs.value[0] >= 0.9 * runs.optimum for runs in (early, late)])
        found[-1].append(early.optimum < HARD)
    early, late, hard = np.array(found).T
    shares = early, late, hard, early[hard], early[~hard]
    return [f"{size}x{size}", *(f"{share.mean():.1%}" for share in shares)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", qt.QtrailWarning)
    header = [
        "Size",
        "After 100",
        "After 2,000",
        "Hard maps",
        "Hard, after 100",
        "Others, after 100",
    ]
    print_table("Share of 300 maps near-optimal, by episodes", header, map(row, (8, 10)))
