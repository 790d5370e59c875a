"""What the benchmarks share: timing, pinning to cores, and tables ready for the docs."""

import os
import time
from collections.abc import Callable, Iterable, Sequence


def pin_to_cores(count: int) -> None:
    """Keep this process, and any thread it starts later, on this many cores."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of a few timings, after one untimed call that may compile."""
    work()
    timings = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        timings.append(time.perf_counter() - started)
    return min(timings)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
