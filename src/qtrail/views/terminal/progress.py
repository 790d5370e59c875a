"""A progress bar on standard error that appears only once work proves long."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

from qtrail.jit.compile import compiling
from qtrail.training.effort import Progress

_PATIENCE_SECONDS, _COMPILING_SECONDS = 1.0, 2.0


@contextmanager
def progress_bar(label: str, wanted: bool = True, opening: str = "") -> Iterator[Progress]:
    """`opening` names what the work does before it can first report."""
    if not wanted or not find_spec("rich"):
        yield lambda share: None
        return
    started, lock, finished = time.perf_counter(), threading.Lock(), threading.Event()
    bar: Any = None

    def show(description: str, share: float) -> None:
        nonlocal bar
        with lock:
            if not finished.is_set() and time.perf_counter() - started >= _PATIENCE_SECONDS:
                bar = bar or cleanup.enter_context(_bar(label))
                bar.update(bar.task_ids[0], description=description, completed=share, refresh=True)

    def report(share: float) -> None:
        silence.cancel()
        show(label, share)

    # Other work reports as soon as it runs, so its silent start is the compiler's.
    wait = _PATIENCE_SECONDS if opening else _COMPILING_SECONDS
    silence = threading.Timer(wait, show, (opening or f"Compiling {label}, only this once", 0))
    with ExitStack() as cleanup:
        if opening or compiling():
            silence.start()
        try:
            yield report
        finally:
            silence.cancel()
            with lock:
                finished.set()


@contextmanager
def spinner(label: str) -> Iterator[None]:
    """For work that cannot tell how far it has got."""
    from rich.console import Console

    status = Console(stderr=True).status(label)
    patience = threading.Timer(_PATIENCE_SECONDS, status.start)
    patience.start()
    try:
        yield
    finally:
        patience.cancel()
        patience.join()
        status.stop()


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
