"""How many trials the Brain needs, with one set of defaults, beside rivals tuned for each world.

    python -m benchmarks.bench_trials [ROW ...] [--agents a,b] [--seeds N]
    python -m benchmarks.bench_trials [ROW ...] --tune    # rewrites trials/tuned.json

Near-optimal is a greedy policy whose exact value is 90% of the optimum at gamma 0.99. It is checked
at points 25% apart. The rivals are tuned for a row's first column, on other seeds and other maps.
"""

import argparse

import qtrail as qt
from benchmarks.measure import print_table
from benchmarks.trials.rows import ROWS
from benchmarks.trials.tuning import candidates, tune, tuned_settings
from qtrail.core.machine import core_count

RIVALS = list(candidates(1))
TIMED = ("brain", "q-learning")
FIRST_SEED = 50_000  # No default or setting was chosen on these seeds, or on their maps.
DRAWS = 20  # Maps in a row whose world is drawn at random.


def lines(key, names, seeds, threads):
    row, tuned = ROWS[key], tuned_settings()[key]
    field = row.field(range(FIRST_SEED, FIRST_SEED + seeds), DRAWS)
    for name in names:
        agent = qt.agent(name, **tuned.get(name, {}))
        for each in (agent, *agent.ablations()):
            try:
                cells = row.measure.report(field, each, threads, timed=name in TIMED)
            except qt.TrainingError:
                cells = ["diverged"] + [""] * (len(row.measure.header) - 1)
            yield [each, *cells]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--agents", default=",".join(["brain", *RIVALS]))
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--threads", type=int, default=core_count())
    parser.add_argument("--tune", action="store_true")
    asked = parser.parse_args()
    names = asked.agents.split(",")
    if unknown := (set(asked.rows) - set(ROWS)) | (set(names) - {"brain", *RIVALS}):
        parser.error(f"there is no row or agent {', '.join(sorted(unknown))}")
    for key in asked.rows or ROWS:
        row = ROWS[key]
        if asked.tune:
            tune(key, row, [name for name in names if name in RIVALS], asked.threads)
        else:
            title, header = f"{row.title}, {asked.seeds} seeds", ["Agent", *row.measure.header]
            print_table(title, header, lines(key, names, asked.seeds, asked.threads))


if __name__ == "__main__":
    main()
