"""qtrail solve"""

from typing import Annotated

from typer import Option

from qtrail.cli import options as flag


def solve(
    world: flag.WorldName = "frozen-lake",
    options: flag.Options = None,
    gamma: flag.Gamma = None,
    horizon: Annotated[
        int | None, Option(metavar="N", help="Find the best return within this many steps.")
    ] = None,
    plot: flag.Plot = None,
    as_json: flag.Json = False,
) -> None:
    """Find a world's exact optimum."""
    from qtrail import api
    from qtrail.cli import common

    with common.working(plot):
        best = api.solve(common.make_world(world, options), gamma=gamma, horizon=horizon)
    common.report(best, as_json, best.world, best.table)
    common.draw(best.plot_policy, plot)
