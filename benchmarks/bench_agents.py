"""Every agent's steps a second on one core, as a ratio to Q-learning's."""

import warnings

import qtrail as qt
from benchmarks.measure import pin_to_cores, print_table
from qtrail.agents.catalog import AGENTS

REPEATS = 3


def speed(world, agent, steps, seeds):
    """The best of a few, by the CPU time of training alone."""
    trained = (
        qt.train(world, agent, steps=steps, seeds=seeds, threads=1, progress=False)
        for _ in range(REPEATS)
    )
    return max(runs.steps.sum() / runs.effort.cpu_seconds for runs in trained)


def ratios(world):
    learners = "q-learning", "sarsa", "expected-sarsa", "double-q"
    explorers = [f"{name}:exploration={kind}" for name in learners for kind in ("softmax", "ucb")]
    for name in [*AGENTS, *explorers]:
        agent = qt.agent(name)
        # Measured anew beside each agent, so that a change in the machine's load cancels out.
        baseline = speed(world, "q-learning", 500_000, 8)
        own = speed(world, agent, 500_000 if agent.lanes > 1 else 20_000, 8)
        yield agent, f"{own / 1e6:.3g} M", f"{own / baseline:.3f}"


def main():
    pin_to_cores(1)
    warnings.simplefilter("ignore", qt.QtrailWarning)  # Speed is measured with or without reward.
    lake = qt.world("frozen-lake", map="8x8", slippery=True)
    print_table("The slippery 8x8 lake", ["Agent", "Steps/s", "Ratio to Q-learning"], ratios(lake))
    large = {
        "not slippery": qt.world("frozen-lake", size=100),
        "slippery": qt.world("frozen-lake", size=100, holes=0.05, slippery=True),
    }
    print_table(
        "The Brain on a 100x100 lake, its first 300,000 steps",
        ["Lake", "Steps/s"],
        ((kind, f"{speed(world, 'brain', 300_000, 1):,.0f}") for kind, world in large.items()),
    )


if __name__ == "__main__":
    main()
