"""The advice of `fit` beside binned counts, SPIBB, and d3rlpy's CQL and BCQ, by true value.

Every peer is tuned on the truth, log by log, and `fit` runs with its defaults. For d3rlpy's
columns, set D3RLPY_PATH to a folder that holds it, as `pip install --target` makes. They take
a minute a log. Names of simulators, "tuned" or "sepsis" on the command line choose the logs.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import product, starmap
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import qtrail as qt
from benchmarks.logs import truth
from benchmarks.logs.catalog import chosen
from benchmarks.logs.sepsis import Sepsis
from benchmarks.logs.simulator import Rule, Simulator
from benchmarks.measure import print_table

EPISODES, SEED = 3000, 2000
STAYS = {1000: 20, 10_000: 20, 100_000: 10}  # The logs of each size.
LEAST_VISITS = (0, 5, 20, 100)  # SPIBB's one setting. At 0 it is the plain optimum of the counts.


def spibb(log: dict[str, Any], state: Any, shape: tuple[int, int], gamma: float, least: int) -> Any:
    """Laroche et al. (2019): pairs seen under `least` times keep the log's own chances."""
    from scipy.sparse import csr_array

    order = np.lexsort((log["time"], log["episode"]))
    episode, ended, reward = (log[name][order] for name in ("episode", "terminated", "reward"))
    pair, following = (state * shape[1] + log["number"])[order], np.roll(state[order], -1)
    goes_on = ~ended & (episode == np.roll(episode, -1))
    known = ended | goes_on
    counts = np.bincount(pair[known], minlength=shape[0] * shape[1])
    paid = np.bincount(pair[known], reward[known], len(counts)) / counts.clip(1)
    links = 1 / counts[pair[goes_on]], (pair[goes_on], following[goes_on])
    moves, counts = csr_array(links, (len(counts), shape[0])), counts.reshape(shape)
    logged, free = counts / counts.sum(axis=1, keepdims=True).clip(1), counts >= max(least, 1)
    values = np.zeros(shape[0])
    for _ in range(200):
        q = (paid + gamma * (moves @ values)).reshape(shape)
        chances = np.where(free, 0, logged)
        chances[np.arange(shape[0]), np.where(free, q, -np.inf).argmax(axis=1)] += (
            logged * free
        ).sum(axis=1)
        values = (chances * q).sum(axis=1)
    return chances


def binned(simulator: Simulator, log: dict[str, Any], bins: int, least: int, today: Rule) -> Rule:
    """SPIBB on quantile bins. A variable of few values is not binned."""
    edges = {}
    for name in simulator.variables:
        values = np.unique(log[name])
        is_few = len(values) < 50
        edges[name] = (
            values[:-1] if is_few else np.nanquantile(log[name], np.arange(1, bins) / bins)
        )
    sizes = [len(each) + 1 for each in edges.values()]

    def cell(state: Any) -> Any:
        return np.ravel_multi_index(
            [np.searchsorted(x, state[name]) for name, x in edges.items()], sizes
        )

    log = log | {"number": (log["action"][:, None] == np.array(simulator.actions)).argmax(axis=1)}
    shape = int(np.prod(sizes)), len(simulator.actions)
    table = spibb(log, cell(log), shape, simulator.gamma, least)
    return truth.or_else(lambda state: table[cell(state)], today)


def d3rlpy_results(name: str, log: dict[str, Any], episodes: int = 0) -> list[list[float]]:
    """For CQL and BCQ: the best value, the seconds up to it, and those of all the tuning."""
    if not (path := os.environ.get("D3RLPY_PATH")):
        return []
    with TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "log.npz"), **log)
        command = [sys.executable, "-m", "benchmarks.logs.d3rlpy_peer", name, file, str(episodes)]
        done = subprocess.run(
            command, check=True, stdout=subprocess.PIPE, env=os.environ | {"PYTHONPATH": path}
        )
    return list(json.loads(done.stdout.splitlines()[-1]).values())


def timed(fit: Callable[[], Any]) -> tuple[Any, float]:
    """In CPU seconds on one thread, as d3rlpy is. Neither side's imports are timed."""
    with threadpool_limits(1):
        fit()
        started = time.process_time()
        return fit(), time.process_time() - started


def d3rlpy_cells(found: list[list[float]], form: Callable[[float], str]) -> list[str]:
    cells = [f"{form(value)} in {best:.1f} s ({total:.0f} s)" for value, best, total in found]
    return cells or ["–", "–"]


def against_peers(simulator: Simulator) -> list[str]:
    rule, episodes = simulator.poor, truth.episodes_for(simulator)
    log = simulator.log(rule, 0.2, EPISODES, SEED)
    today = simulator.returns(rule, 0.2, episodes).mean()

    def value(policy: Rule) -> float:
        return float(simulator.returns(policy, 0, episodes).mean())

    def gain(value: float) -> str:
        return f"{(value - today) / abs(today):+.1%}"

    advice, seconds = timed(lambda: truth.fit(simulator, log))
    grid = product((4, 3, 8), LEAST_VISITS)
    values = {each: value(binned(simulator, log, *each, rule)) for each in grid}
    return [
        simulator.name,
        f"{gain(value(truth.as_rule(simulator, advice, rule)))} in {seconds:.1f} s",
        *map(gain, (values[4, 0], max(values.values()))),
        *d3rlpy_cells(d3rlpy_results(simulator.name, log, episodes), gain),
    ]


def on_sepsis(stays: int, logs: int) -> list[str]:
    sepsis, ours, held, widths, theirs = Sepsis(), [], 0, [], []
    states, shape = {"state": np.arange(sepsis.STATES)}, (sepsis.STATES, sepsis.ACTIONS)
    for seed in range(SEED, SEED + logs):
        log = sepsis.log(stays, seed)
        advice, seconds = timed(partial(qt.fit, pd.DataFrame(log), gamma=1, progress=False))
        actions = [int(advice.world.actions.value(at)) for at in range(advice.q.shape[1])]
        ours.append(sepsis.value(advice.chances_at(states) @ np.eye(sepsis.ACTIONS)[actions]))
        held += advice.estimate_interval[0] <= ours[-1] <= advice.estimate_interval[1]
        widths.append(np.ptp(advice.estimate_interval) / 2)
        numbered = log | {"number": log["action"]}
        found = (spibb(numbered, log["state"], shape, 1, least) for least in (5, 10, 20, 50))
        theirs.append(max(map(sepsis.value, found)))
    # d3rlpy gets the last log, unless its flags for each state would take gigabytes.
    deep = d3rlpy_results("sepsis", log) if stays <= 10_000 else []
    return [
        *(f"{stays:,}", str(logs), f"{np.mean(ours):.4f} ({min(ours):.4f}) in {seconds:.1f} s"),
        *(f"± {np.median(widths):.3f}", str(held), f"{np.mean(theirs):.4f}"),
        *d3rlpy_cells(deep, "{:.4f}".format),
    ]


if __name__ == "__main__":
    names = sys.argv[1:]
    if not names or "sepsis" in names:
        header = ["Stays", "Logs", "Survival (least)", "Interval", "Holds the truth"]
        rows = starmap(on_sepsis, STAYS.items())
        print_table("ICU-Sepsis", [*header, "SPIBB", "CQL", "BCQ"], rows)
    header = ["Simulator", "`fit`", "Counts, by quartile", "SPIBB", "CQL", "BCQ"]
    print_table("True lift over a poor rule", header, map(against_peers, chosen(names)))
