"""qt.export"""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from qtrail.api.loading import loaded
from qtrail.core.errors import QtrailError
from qtrail.files.exports import Export
from qtrail.results.policy import Policy
from qtrail.results.runs import Runs


def export(policy: Any, path: str | PathLike[str]) -> None:
    """Write a policy and its Q-table to a .csv or .json file, in the user's own labels.

    `policy` is any policy, or a saved one's path.
    """
    if not isinstance(path, str | PathLike):
        raise QtrailError(f"Expected the path to write to, not {path!r}.")
    exported(policy).write(Path(path))


def exported(policy: Any) -> Export:
    policy = loaded(policy)
    if isinstance(policy, Runs):
        if len(policy) > 1:
            raise QtrailError(f"These are {len(policy)} runs. Pick one, as in runs[0].")
        policy = policy[0]
    if not isinstance(policy, Policy):
        raise QtrailError(f"Expected a policy to export, not {type(policy).__name__}.")
    details = {"gamma": policy.gamma, "notes": policy.world.notes}
    if horizon := getattr(policy, "horizon", None):
        details["horizon"] = horizon
    actions = policy.policy
    if policy.chances is not None:
        actions = np.where(policy.chances.max(axis=1) == 1, actions, -1)
    return Export(policy.world, details, actions, policy.v, policy.q, policy.evidence)
