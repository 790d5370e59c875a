"""A progress bar on standard error that appears only once work proves long."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

from qtrail.training.driver import Progress

_PATIENCE_SECONDS = 1.0


@contextmanager
def progress_bar(label: str, wanted: bool = True) -> Iterator[Progress]:
    started = time.perf_counter()
    bar: Any = None

    def report(share: float) -> None:
        nonlocal bar
        if not wanted or time.perf_counter() - started < _PATIENCE_SECONDS or not find_spec("rich"):
            return
        bar = bar or cleanup.enter_context(_bar(label))
        bar.update(bar.task_ids[0], completed=share, refresh=True)

    with ExitStack() as cleanup:
        yield report


def _bar(label: str) -> Any:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    )
    bar.add_task(label, total=1)
    return bar
