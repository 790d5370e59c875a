"""qtrail export"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qtrail.cli import options as flag
from qtrail.core.errors import QtrailError


def export(
    model: Annotated[Path, Argument(metavar="MODEL", help="A saved model.")],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A .csv, .json, .onnx or .html file. Default: print CSV."),
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Which of several runs. Default: the first.")
    ] = None,
    as_json: flag.Json = False,
) -> None:
    """Write a saved model's Q-table as CSV or JSON, or its policy as ONNX or a page."""
    from qtrail import api
    from qtrail.api.exporting import exported
    from qtrail.cli.common import first_run
    from qtrail.files.exports import check_export_path
    from qtrail.files.writing import to_json
    from qtrail.results.runs import Runs

    if out is not None:
        check_export_path(out)
        if out.exists() and model.exists() and out.samefile(model):
            raise QtrailError(f"Cannot write {out}: it is the model itself.")
    policy = api.load(model)
    if seed is not None:
        if not isinstance(policy, Runs):
            raise QtrailError(f"{model} holds one policy, so there is no seed to choose.")
        if seed not in policy.seeds:
            raise QtrailError(f"{model} has no run with seed {seed}.")
        policy = policy[policy.seeds.tolist().index(seed)]
    chosen = first_run(policy)
    if out is not None:
        api.export(chosen, out)
        print(f"Wrote {out}", file=sys.stderr)
    if as_json and out is not None and chosen.function is not None:
        print(to_json({"world": chosen.world.name} | chosen.table()))
    elif as_json:
        print(to_json(exported(chosen).document()))
    elif out is None:
        sys.stdout.buffer.write(exported(chosen).csv().encode())
