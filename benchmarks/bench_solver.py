"""The solver beside QuantEcon and mdpsolver on one core, and how the exact answers scale."""

import os
import resource
import sys
import time
import warnings
from dataclasses import replace

from benchmarks.measure import best_seconds, pin_to_cores, print_table

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import qtrail as qt
from benchmarks import peer_solvers
from qtrail.core.model import Model
from qtrail.core.spaces import Space
from qtrail.worlds.table import TableWorld

GAMMA = 0.99
MOST_FOR_MDPSOLVER = 10_000  # States of a lake. It takes most of a minute on 300x300.


def lake(size, **options):
    return qt.world("frozen-lake", size=size, slippery=True, **options)


def tangled(states, actions, outcomes, ending=0.0):
    rng, shape = np.random.default_rng(0), (states, actions, outcomes)
    model = Model.from_outcomes(
        states,
        actions,
        state=np.arange(states)[:, None, None],
        action=np.arange(actions)[:, None],
        next_state=rng.integers(states, size=shape),
        probability=rng.dirichlet(np.ones(outcomes), shape[:2]),
        reward=rng.normal(size=(states, actions, 1)),
        terminated=rng.random(shape) < ending,
    )
    return TableWorld(name="random", states=Space(states), actions=Space(actions), model=model)


WORLDS = {
    "Lake 100x100": lambda: lake(100, map_seed=11),
    "Lake 200x200": lambda: lake(200, map_seed=12),
    "Lake 300x300": lambda: lake(300, map_seed=13),
    "Lake 200x200, 10% holes": lambda: lake(200, map_seed=14, holes=0.1),
    "Random 20,000 x 4 actions x 5 outcomes": lambda: tangled(20_000, 4, 5),
    "Random 5,000 x 10 x 20": lambda: tangled(5000, 10, 20),
    "Random 20,000 x 4 x 3, 1% ending": lambda: tangled(20_000, 4, 3, 0.01),
    "Taxi": lambda: qt.world("Taxi-v4"),
}


def against_peers():
    for name, make in WORLDS.items():
        world = make()
        model, optimum = world.model, qt.solve(world, gamma=GAMMA)

        def worth(policy, world=world, optimum=optimum):
            return f"{qt.exact_value(policy, world, gamma=GAMMA) / optimum.value:.2%}"

        # A copy of the model, which has nothing cached. The peers' own set-up is not timed.
        ours = best_seconds(
            lambda world=world: qt.solve(replace(world, model=replace(world.model)), gamma=GAMMA)
        )
        solve = peer_solvers.quantecon(model, GAMMA)
        theirs = best_seconds(solve)
        row = [name, f"{ours:.3g}", worth(optimum.policy), f"{theirs / ours:.2g}x", worth(solve())]
        if world.board is not None and model.n_states > MOST_FOR_MDPSOLVER:
            yield [*row, "not run", ""]
        else:
            policy, seconds = peer_solvers.mdpsolver(model, GAMMA)()
            yield [*row, f"{seconds / ours:.2g}x", worth(policy)]


def growth():
    qt.train(lake(30), steps=10), qt.solve(lake(30))
    for size in (250, 500, 1000):
        times = [time.perf_counter()]
        world = lake(size)
        times.append(time.perf_counter())
        qt.train(world, steps=1e6, progress=False)
        times.append(time.perf_counter())
        qt.solve(world, gamma=GAMMA)
        times.append(time.perf_counter())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
        yield [f"{size**2:,}", *(f"{each:.2f}" for each in np.diff(times)), f"{megabytes:,.0f}"]


def policies():
    for name in ("FrozenLake8x8-v1", "Taxi-v4"):
        runs = qt.train(name, steps=50_000, seeds=1000)
        seconds = best_seconds(lambda runs=runs: runs[:].value)
        yield [name, f"{seconds:.2f}", f"{seconds / runs.effort.busy_seconds:.0%}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", qt.QtrailWarning)
    pin_to_cores(1)
    header = ["States", "Build, s", "Train 1M steps, s", "Solve, s", "Peak memory, MB"]
    print_table("Slippery lakes at gamma 0.99", header, growth())
    header = ["World", "Seconds", "Share of training them for 50,000 steps"]
    print_table("Exact values of 1,000 learned policies", header, policies())
    title = "Each peer's time as a multiple of ours, and each policy's share of the optimum"
    header = ["World", "qtrail, s", "Worth", "QuantEcon", "Worth", "mdpsolver", "Worth"]
    print_table(title, header, against_peers())
