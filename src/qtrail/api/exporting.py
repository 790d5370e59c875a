"""qt.export"""

from os import PathLike
from pathlib import Path
from typing import Any

from qtrail.api.loading import loaded
from qtrail.core.errors import QtrailError
from qtrail.files.exports import Export, check_export_path
from qtrail.files.onnx.policies import function_model, table_model
from qtrail.files.writing import replacing
from qtrail.results.policy import Policy
from qtrail.results.runs import only_run
from qtrail.views.board import sure_actions


def export(policy: Any, path: str | PathLike[str]) -> None:
    """Write a policy for use outside qtrail, in the user's own observations and actions.

    A .csv or .json file holds its Q-table, an .onnx file runs it on another device, and an .html
    page plays it. `policy` is any policy, or a saved one's path.
    """
    if not isinstance(path, str | PathLike):
        raise QtrailError(f"Expected the path to write to, not {path!r}.")
    target = Path(path)
    check_export_path(target)
    if target.suffix.lower() == ".onnx":
        model = _onnx_model(_one_policy(policy))
        with replacing(target) as stream:
            stream.write(model)
    elif target.suffix.lower() == ".html":
        from qtrail.results.player import write_player

        write_player(_one_policy(policy), target)
    else:
        exported(policy).write(target)


def _one_policy(given: Any) -> Policy:
    policy = only_run(loaded(given))
    if not isinstance(policy, Policy):
        raise QtrailError(f"Expected a policy to export, not {type(policy).__name__}.")
    return policy


def _onnx_model(policy: Policy) -> bytes:
    if policy.function is not None:
        return function_model(policy.world, policy.function)
    if policy.chances is not None:
        raise QtrailError("This policy acts at random, so it has no action to export.")
    return table_model(policy.world, policy.q, policy.policy)


def exported(given: Any) -> Export:
    """A policy's Q-table, ready to be written."""
    policy = _one_policy(given)
    if policy.function is not None:
        raise QtrailError(
            f"This policy is {policy.function}, not a table. Export it to .onnx or .html."
        )
    details = {"gamma": policy.gamma, "notes": policy.world.notes}
    if horizon := getattr(policy, "horizon", None):
        details["horizon"] = horizon
    actions = sure_actions(policy.behaviour)
    return Export(policy.world, details, actions, policy.v, policy.q, policy.evidence)
