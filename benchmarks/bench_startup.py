"""How long a user waits: for help, for the first and a later comparison, and after Ctrl-C."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings

import qtrail as qt
from benchmarks.measure import best_seconds, print_table


def command(*arguments, cache=None):
    env = os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    subprocess.run([sys.executable, *arguments], check=True, env=env, capture_output=True)


def ctrl_c_delay(world, agent):
    """Seconds from the signal until qt.train returns."""
    qt.train(world, agent, steps=1)
    sent = []

    def interrupt():
        sent.append(time.perf_counter())
        signal.raise_signal(signal.SIGINT)

    threading.Timer(1.5, interrupt).start()
    assert qt.train(world, agent, steps=1e13, seeds=4, progress=False).interrupted
    return time.perf_counter() - sent[0]


def timings():
    yield "python -c pass", best_seconds(lambda: command("-c", "pass"))
    yield "qtrail --help", best_seconds(lambda: command("-m", "qtrail", "--help"))
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        command("-m", "qtrail", "compare", cache=cache)
        yield "qtrail compare, first time", time.perf_counter() - started
        yield (
            "qtrail compare",
            best_seconds(lambda: command("-m", "qtrail", "compare", cache=cache)),
        )
    lake = qt.world("frozen-lake", size=100, slippery=True, holes=0.05)
    for agent in ("q-learning", "brain", "psrl"):
        yield f"Ctrl-C, {agent} on a 100x100 lake", ctrl_c_delay(lake, agent)


if __name__ == "__main__":
    warnings.simplefilter("ignore", qt.QtrailWarning)
    print_table("Waiting", ["For", "Seconds"], ([name, f"{took:.2f}"] for name, took in timings()))
