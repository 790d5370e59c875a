"""qt.load"""

from os import PathLike
from pathlib import Path
from typing import Any

from qtrail.api.agents import agent as as_agent
from qtrail.core.errors import QtrailError
from qtrail.results import saving


def load(path: str | PathLike[str], *, agent: Any = None) -> Any:
    """The policy or the runs that were saved. Nothing that the file names is imported or run.

    Runs of an agent of your own always load and act. To train them further, give it as `agent`.
    """
    if not isinstance(path, str | PathLike):
        raise QtrailError(f"Expected the path of a saved model, not {path!r}.")
    return saving.load(Path(path), None if agent is None else as_agent(agent))


def loaded(source: Any) -> Any:
    """What a path holds, or anything else as it is."""
    return load(source) if isinstance(source, str | PathLike) else source
