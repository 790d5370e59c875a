"""Each job through Python and through the command line, on a small world and a large one."""

import contextlib
import subprocess
import sys
import tempfile
import warnings

import qtrail as qt
from benchmarks.measure import best_seconds, print_table

SIZES = (8, 300)
STEPS = 1_000_000


def command(line):
    words = [sys.executable, "-m", "qtrail", *line.split()]
    return lambda: subprocess.run(words, check=True, capture_output=True)


def jobs(size):
    """Each job's name, its Python call and its command."""
    options = {"size": size, "slippery": True, "map_seed": 77, "holes": 0.1}
    lake = "frozen-lake " + " ".join(f"--option {name}={value}" for name, value in options.items())
    budget, quiet = f"--steps {STEPS}", {"steps": STEPS, "progress": False}

    def world():
        return qt.world("frozen-lake", **options)

    runs = qt.train(world(), out="lake.qtrail", log="lake.csv", **quiet)
    model, agents = runs[0], "q-learning,sarsa"
    yield "Solve", lambda: qt.solve(world()).summary(), f"solve {lake}"
    yield "Train", lambda: qt.train(world(), **quiet).summary(), f"train {lake} {budget}"
    yield (
        "Compare 2 agents, 10 seeds",
        lambda: qt.compare(world(), agents, seeds=10, **quiet).summary(),
        f"compare {lake} {budget} --agents {agents} --seeds 10",
    )
    yield (
        "Sweep 4 settings, 5 seeds",
        lambda: qt.sweep(world(), "q-learning", {"alpha": [0.1, 0.2, 0.4, 0.8]}, seeds=5, **quiet),
        f"sweep {lake} {budget} --set alpha=0.1,0.2,0.4,0.8 --seeds 5",
    )
    yield "Save", lambda: model.save("copy.qtrail"), None
    yield "Load", lambda: qt.load("lake.qtrail"), None
    yield "Load and evaluate", lambda: qt.evaluate("lake.qtrail"), "evaluate lake.qtrail"
    yield "Fit its log", lambda: qt.fit("lake.csv", gamma=0.99), "fit lake.csv --gamma 0.99"
    for suffix in ("csv", "json", "onnx"):
        yield (
            f"Export to .{suffix}",
            lambda suffix=suffix: qt.export(model, f"policy.{suffix}"),
            f"export lake.qtrail --out policy.{suffix}",
        )
    yield "Report", lambda: qt.report(runs, "report.html"), None


def rows():
    columns = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            columns.append(
                {
                    name: (best_seconds(call, 1), line and best_seconds(command(line), 1))
                    for name, call, line in jobs(size)
                }
            )
    for name in columns[0]:
        timings = (seconds for column in columns for seconds in column[name])
        yield name, *("" if seconds is None else f"{seconds:.2g}" for seconds in timings)


if __name__ == "__main__":
    warnings.simplefilter("ignore", qt.QtrailWarning)
    header = [
        f"{size}x{size}, {interface}" for size in SIZES for interface in ("Python", "command")
    ]
    print_table(f"Seconds on slippery lakes, with {STEPS:,} steps a run", ["Job", *header], rows())
