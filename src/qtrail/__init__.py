"""Q-learning and its rivals: compiled, compared fairly, and measured against the exact optimum.

Names load when they are first used, so importing qtrail costs almost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qtrail.core.errors import QtrailError, QtrailWarning, TrainingError
from qtrail.worlds.gym.hook import register_with_gymnasium

if TYPE_CHECKING:
    from qtrail.api import (
        agent,
        catalog,
        compare,
        define_agent,
        define_world,
        evaluate,
        exact_value,
        export,
        fit,
        learner,
        load,
        play,
        report,
        reproduce,
        solve,
        sweep,
        train,
        world,
    )

__version__ = "0.2.0"
__all__ = [
    "QtrailError",
    "QtrailWarning",
    "TrainingError",
    "agent",
    "catalog",
    "compare",
    "define_agent",
    "define_world",
    "evaluate",
    "exact_value",
    "export",
    "fit",
    "learner",
    "load",
    "play",
    "report",
    "reproduce",
    "solve",
    "sweep",
    "train",
    "world",
]

register_with_gymnasium()


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'qtrail' has no attribute {name!r}")
    return getattr(import_module("qtrail.api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
