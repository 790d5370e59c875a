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
    out: flag.PolicyFile = None,
    plot: flag.Plot = None,
    as_json: flag.Json = False,
) -> None:
    """Find a world's exact optimum."""
    from qtrail import api
    from qtrail.cli import common
    from qtrail.views.progress import spinner

    common.check_policy_path(out)
    with common.working(out, plot=plot), spinner("Solving"):
        best = api.solve(common.make_world(world, options), gamma=gamma, horizon=horizon)
    common.write_policy(best, out)
    common.report(best, as_json, best.world, best.table)
    common.draw(best.plot_policy, plot)
