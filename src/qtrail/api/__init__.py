"""The public functions. They accept users' loose forms and hand checked values to the layers."""

from qtrail.api.agents import agent
from qtrail.api.comparing import compare
from qtrail.api.defining import define_agent, define_world
from qtrail.api.exporting import export
from qtrail.api.fitting import fit
from qtrail.api.listing import catalog
from qtrail.api.loading import load
from qtrail.api.reporting import report
from qtrail.api.reproducing import reproduce
from qtrail.api.solving import solve
from qtrail.api.stepping import learner
from qtrail.api.sweeping import sweep
from qtrail.api.training import train
from qtrail.api.trying import evaluate, exact_value, play
from qtrail.api.worlds import world

__all__ = [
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
