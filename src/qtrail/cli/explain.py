"""qtrail explain"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from qtrail.cli import options as flag
from qtrail.core.errors import QtrailError


def explain(
    model: Annotated[Path, Argument(metavar="MODEL", help="A saved brain.")],
    state: Annotated[
        str, Argument(metavar="STATE", help="A number, a label, or coordinates such as 2,1.")
    ],
    as_json: flag.Json = False,
) -> None:
    """Ask a trained brain why it acts as it does."""
    from qtrail import api
    from qtrail.cli import common
    from qtrail.core.spaces import Labels
    from qtrail.results.trained import Trained

    policy = common.first_run(api.load(model))
    if not isinstance(policy, Trained):
        raise QtrailError(f"{model} was solved or fitted, so it has no reasons to give.")
    observation = state
    if not isinstance(policy.world.states, Labels) and state not in policy.world.states.names:
        observation = common.typed(f"[{state.strip('()[]')}]" if "," in state else state)
    common.report(policy.explain(observation), as_json)
