"""What a sweep costs beyond its steps, and the memory of a large study."""

import resource
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

import qtrail as qt
from benchmarks.measure import best_seconds, pin_to_cores, print_table

WORLD = "FrozenLake8x8-v1"
SEEDS = 20


def grid(alphas, epsilons):
    return {"alpha": np.geomspace(0.01, 1, alphas), "epsilon": np.linspace(0.05, 1, epsilons)}


def sweep(world, steps, keep):
    with tempfile.TemporaryDirectory() as folder:
        terms = {"steps": steps, "seeds": SEEDS, "threads": 1, "progress": False}
        qt.sweep(world, "q-learning", grid(20, 10), out=folder if keep else None, **terms).summary()


def overhead(steps):
    """200 settings on 20 seeds and the winner on 20 more, against as many runs of one setting."""
    world, agent = qt.world(WORLD), qt.agent("q-learning", alpha=0.1, epsilon=0.5)
    plain = partial(qt.train, world, agent, steps=steps, seeds=201 * SEEDS, threads=1)
    works = (
        partial(plain, progress=False),
        *(partial(sweep, world, steps, x) for x in (False, True)),
    )
    batch, *sweeps = (best_seconds(work, 2) for work in works)
    return f"{steps:,}", f"{batch:.2f} s", *(f"{x:.2f} s, {x / batch:.2f}x" for x in sweeps)


def large_study():
    """In a process of its own, with its report."""
    alphas, epsilons = (",".join(map(str, values)) for values in grid(50, 20).values())
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "qtrail", "sweep", WORLD, "--steps", "5000"]
        command += ["--set", f"alpha={alphas}", "--set", f"epsilon={epsilons}", "--seeds", "100"]
        command += ["--out", folder, "--report", f"{folder}/report.html"]
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    megabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e6
    return "1,000 settings x 100 seeds x 5,000 steps", f"{seconds:.1f} s", f"{megabytes:.0f} MB"


if __name__ == "__main__":
    pin_to_cores(1)
    print_table("A study of 100,000 runs", ["Study", "Time", "Peak memory"], [large_study()])
    print_table(
        f"200 settings x {SEEDS} seeds on {WORLD}, one core",
        ["Steps a run", "One plain batch", "Sweep", "Sweep with a folder"],
        map(overhead, (10_000, 100_000)),
    )
