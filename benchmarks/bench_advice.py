"""Whether the advice of `fit` is safe and its intervals are honest, against known truth.

No figure here depends on the clock. The names of simulators on the command line, or "tuned",
replace those that `fit` was not tuned on.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.logs import truth
from benchmarks.logs.catalog import BY_NAME, chosen
from benchmarks.measure import print_table

RANDOMNESS = 0.2
LOGS = {100: 40, 500: 15, 3000: 5}  # Of each number of episodes.
KINDS = ("good rule", "poor rule", "equal actions")
FIRST_SEED = 2000  # Tuning used lower ones.
FIGURES = ("estimate", "baseline", "lift")


def trials(name: str, kind: str) -> pd.DataFrame:
    """A row for each log. Changes are shares of the log's own value."""
    simulator = BY_NAME[name]
    rule = simulator.poor if kind == "poor rule" else simulator.good
    simulator = simulator.with_equal_actions() if kind == "equal actions" else simulator
    today, rows = simulator.logged_value(rule, RANDOMNESS), []
    for episodes, logs in LOGS.items():
        for seed in range(FIRST_SEED, FIRST_SEED + logs):
            advice, value = (
                truth.fit(simulator, simulator.log(rule, RANDOMNESS, episodes, seed)),
                today,
            )
            if kind != "equal actions":
                policy, like = (
                    truth.as_rule(simulator, advice, rule),
                    RANDOMNESS * (advice.rollout < 1),
                )
                value = truth.true_value(simulator, policy, rule, like)
            row = {"name": name, "kind": kind, "episodes": episodes, "rollout": advice.rollout}
            row |= {
                "true": (value - today) / abs(today),
                "claimed": advice.lift / abs(today),
            }
            for figure, true in zip(FIGURES, (value, today, value - today), strict=True):
                low, high = getattr(advice, f"{figure}_interval")
                row |= {
                    figure: low <= true <= high,
                    f"{figure} width": (high - low) / 2 / abs(today),
                }
            rows.append(row | {"safe": row["true"] >= -0.01, "better": advice.verdict == "better"})
    return pd.DataFrame(rows)


def summary(logs: pd.DataFrame, by: list[str]) -> Iterator[list[str]]:
    for keys, own in logs.groupby(by, sort=False):
        yield [
            *(f"{key:,}" if not isinstance(key, str) else key for key in keys),
            str(len(own)),
            f"{own['true'].mean():+.1%} ({own['true'].min():+.1%})",
            f"{own['claimed'].mean():+.1%} ± {own['lift width'].median():.1%}",
            f"± {own['estimate width'].median():.1%}",
            *(str(each.sum()) for each in (own["rollout"] == 1, own["safe"], own["better"])),
            ", ".join(str(own[figure].sum()) for figure in FIGURES),
        ]


if __name__ == "__main__":
    jobs = product((each.name for each in chosen(sys.argv[1:])), KINDS)
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        logs = pd.concat(pool.map(trials, *zip(*jobs, strict=True)))
    header = [
        "Logs",
        "True lift (least)",
        "Estimated lift",
        "Estimate's interval",
        "In full",
        "Safe",
    ]
    header += ['Says "better"', "Intervals that hold the truth"]
    titles = {"name": "Simulator", "kind": "Logged", "episodes": "Episodes"}
    for by in (["name", "kind", "episodes"], ["name"], ["kind", "episodes"]):
        print_table("Advice against the truth", [*map(titles.get, by), *header], summary(logs, by))
