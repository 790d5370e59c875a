"""qtrail reproduce"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qtrail.cli import options as flag
from qtrail.core.errors import QtrailError


def reproduce(
    name: Annotated[str | None, Argument(metavar="NAME", help="Default: list them.")] = None,
    seeds: Annotated[
        int | None, Option(metavar="N", help="How many runs. Default: enough for this result.")
    ] = None,
    seed: flag.Seed = 0,
    threads: flag.Threads = None,
    plot: Annotated[
        Path | None,
        Option("--plot", "--out", metavar="FILE", help="Draw the figure to a PNG, SVG or PDF."),
    ] = None,
    as_json: flag.Json = False,
) -> None:
    """Run a known result again, beside its published figures."""
    from qtrail import api
    from qtrail.cli import common

    if name is None:
        if plot is not None:
            raise QtrailError("Say which result to draw. To list them: qtrail reproduce")
        common.report(api.reproduce(), as_json)
        return
    with common.working(plot=plot):
        result = api.reproduce(name, seeds=seeds, seed=seed, threads=threads)
    common.report(result, as_json)
    common.draw(result.plot, plot)
