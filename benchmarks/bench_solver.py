"""How the exact answers scale with the number of states, on one core."""

import time
import warnings

import qtrail as qt
from benchmarks.measure import best_seconds, pin_to_cores, print_table


def lakes():
    qt.solve(qt.world("frozen-lake", size=40, slippery=True))
    for size in (30, 100, 300):
        started = time.perf_counter()
        world = qt.world("frozen-lake", size=size, slippery=True, map_seed=7)
        built = time.perf_counter()
        best = qt.solve(world, gamma=0.99)
        solved = time.perf_counter()
        yield [
            f"{size}x{size}",
            f"{built - started:.3f}",
            f"{solved - built:.3f}",
            f"{best.value:.2g}",
        ]


def policies():
    for name in ("FrozenLake8x8-v1", "Taxi-v4"):
        runs = qt.train(name, steps=50_000, seeds=1000)
        seconds = best_seconds(lambda runs=runs: runs[:].value)
        yield [name, f"{seconds:.2f}", f"{seconds / runs.effort.busy_seconds:.0%}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", qt.QtrailWarning)
    pin_to_cores(1)
    print_table("Slippery lakes at gamma 0.99", ["Size", "Build, s", "Solve, s", "Value"], lakes())
    header = ["World", "Seconds", "Share of training them for 50,000 steps"]
    print_table("Exact values of 1,000 learned policies", header, policies())
