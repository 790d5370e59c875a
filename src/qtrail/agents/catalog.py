"""The agents by name. Adding one is one line here."""

from qtrail.agents.brain import Brain
from qtrail.agents.q_learning import QLearning
from qtrail.agents.random import Random
from qtrail.core.agent import Agent

_BUILT_IN: list[type[Agent]] = [
    Brain,
    QLearning,
    Random,
]
AGENTS = {agent.name: agent for agent in _BUILT_IN}
