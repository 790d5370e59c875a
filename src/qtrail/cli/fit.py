"""qtrail fit"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from qtrail.cli import options as flag
from qtrail.cli.policies import Tolerance
from qtrail.core.errors import QtrailError


def fit(
    context: Context,
    log: Annotated[Path, Argument(metavar="LOG", help="A file with a row for each past step.")],
    gamma: Annotated[
        float | None, Option(metavar="0..1", help="The discount. Default: 0.99, or the world's.")
    ] = None,
    columns: flag.Columns = None,
    cautious: Annotated[
        bool, Option(help="Depart from the usual action only where the evidence supports it.")
    ] = True,
    rollout: Annotated[
        float | None,
        Option(
            metavar="0..1",
            help="The share of steps that take the best guess. Default: the most that is safe.",
        ),
    ] = None,
    generalise: Annotated[
        bool | None,
        Option(help="Regress on the state's variables. Default: where the counts are thin."),
    ] = None,
    rule: Annotated[bool, Option("--rule", help="Give the advice as a few if-then lines.")] = False,
    tolerance: Tolerance = 0.01,
    options: Annotated[
        list[str] | None,
        Option("--option", metavar="NAME=VALUE", help="How to read it, as in done=mixed."),
    ] = None,
    world: Annotated[
        str | None,
        Option(
            "--world", metavar="WORLD", help="Where the log came from, to try the policy there."
        ),
    ] = None,
    world_options: Annotated[
        list[str] | None,
        Option("--world-option", metavar="NAME=VALUE", help="That world's option. Repeatable."),
    ] = None,
    out: flag.PolicyFile = None,
    report: flag.Report = None,
    figures: flag.Figures = None,
    csv: flag.Csv = None,
    as_json: flag.Json = False,
) -> None:
    """Advise from a log, and say whether that is better than what the log did."""
    import qtrail as qt
    from qtrail.cli import common
    from qtrail.cli.common import reporter

    common.check_policy_path(out)
    write = reporter(context, report, figures, csv)
    with common.working(out, report, csv):
        given: dict[str, Any] = {"gamma": gamma, "cautious": cautious, "generalise": generalise}
        given["rollout"] = rollout
        if world is not None:
            given["world"] = common.make_world(world, world_options)
        elif world_options:
            raise QtrailError("--world-option changes a world that you name. Give --world too.")
        advice = qt.fit(log, **given | common.world_options(options, columns))
        advice = advice.rule(tolerance) if rule else advice
    common.write_policy(advice, out)
    write(advice)
    common.report(advice, as_json, more=advice.table)
